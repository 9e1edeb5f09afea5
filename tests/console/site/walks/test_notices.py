"""A notice lasts as long as it is true."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import F
from django.utils import timezone

from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.agents import complete_halts, start_what_is_due
from splitter.engine.models import Attempt, Chunk, Job, Run, Server, Task
from splitter.engine.routines import schedules
from splitter.engine.runs import control, halting
from splitter.engine.runs.summary import find_run, notes
from splitter.engine.start import undo_run
from splitter.engine.views import charts
from tests.splitter.planning import support as planning
from tests.support.work import add_items, add_one, add_server, chunk_by_chunk, configure, work


def test_a_server_is_said_to_be_drained_while_it_is(administrator):
    a, b = add_server("a"), add_server("b", drained=True)
    configure(a=1, b=1)
    add_items(100)
    run = add_one({"chunk_size": 10})
    chunk_by_chunk(a, 2)
    assert notes(find_run(run.pk)) == ["Server b is drained and is left out."]
    for address in ("/", "/engine/server/"):
        page = administrator.get(address).text
        assert "Drained</span>" in page and "Draining" not in page
    control.set_drained(b, False)
    assert notes(find_run(run.pk)) == []
    assert run.events.filter(message__contains="is drained").exists()

    b.delete()
    assert notes(work(run)) == ["Server b was drained and was left out."]


def test_a_failure_to_halt_is_shown_until_the_run_has_halted(db, monkeypatch):
    def fail(run_id):
        raise ConnectionError("No route.")

    add_items(1)
    run = add_one()
    with monkeypatch.context() as patch:
        patch.setattr(halting, "halt", fail)
        control.pause(run.pk)
        complete_halts("a")
    assert any("cannot be halted yet" in note for note in notes(find_run(run.pk)))
    control.resume(run.pk)
    assert notes(work(run)) == []


def test_a_schedules_trouble_is_shown_until_its_cause_is_gone(administrator):
    def shown():
        pages = ["/", "/engine/job/", job.get_absolute_url()]
        return ["id not start" in administrator.get(each).text for each in pages]

    job = Job.objects.create(name="J", component="add_one", schedule="@daily", run_as="olga")
    Job.objects.update(next_at=timezone.now() - timedelta(minutes=1))
    start_what_is_due("a")
    assert shown() == [True] * 3
    User.objects.create_superuser("olga")
    assert shown() == [False] * 3


def test_a_refusal_that_only_a_start_meets_is_shown_while_it_holds(db, monkeypatch):
    def refuse(*args, **kwargs):
        raise Refusal("Not today.")

    Job.objects.create(name="J", component="add_one", schedule="@daily")
    Job.objects.update(next_at=timezone.now() - timedelta(minutes=1))
    with monkeypatch.context() as patch:
        patch.setattr(type(component.find("add_one")), "begin", refuse)
        start_what_is_due("a")
        assert schedules.problem_of(Job.objects.get()) == "Not today."
    assert schedules.problem_of(Job.objects.get()) == ""
    assert not Run.objects.exists()


def test_a_schedule_is_said_to_wait_for_a_master_lock_while_its_holder_is_paused(db):
    def problem():
        start_what_is_due("a")
        return schedules.problem_of(Job.objects.get())

    planning.set_up("1,1,x,1")
    for name in ("Sequence", "Other"):
        planning.define((planning.DOUBLE, {}), name=name)
    holder = planning.start()
    control.pause(holder.pk)
    parameters = {"sequence": "Other"}
    Job.objects.create(name="J", component="planning", parameters=parameters, schedule="@daily")
    Job.objects.update(next_at=timezone.now() - timedelta(minutes=1))
    assert problem() == f"It waits for run {holder.pk}, which is paused."
    control.cancel(holder.pk)
    assert problem() == "" and Job.objects.get().runs.count() == 1


def test_a_run_on_which_nothing_moves_has_no_rate_and_no_time_left(db):
    server = add_server("a")
    add_items(100)
    run = add_one({"chunk_size": 10})
    chunk_by_chunk(server, 4)
    assert None not in charts.pace(find_run(run.pk))
    Server.objects.update(drained=True)
    assert charts.pace(find_run(run.pk)) == (None, None)

    Server.objects.update(drained=False)
    Task.objects.exclude(step=None).update(state="running")
    Chunk.objects.update(finished_at=F("finished_at") - timedelta(minutes=5))
    Attempt.objects.update(started_at=F("started_at") - timedelta(minutes=5))
    assert charts.pace(find_run(run.pk)) == (None, None)


def test_a_run_that_has_been_undone_offers_no_way_to_do_its_rest(administrator):
    def offers():
        page = administrator.get(run.get_absolute_url()).text
        return "Correct and take over" in page

    planning.set_up("1,1,x,1 2,1,x,1")
    planning.define((planning.DOUBLE, planning.BY_ACCOUNT))
    server = add_server("a")
    run = planning.start()
    chunk_by_chunk(server, 2)
    assert planning.facts() == "1,1,x,2.00 2,1,x,1.00"
    control.cancel(run.pk)
    assert offers()
    work(undo_run(run))
    assert not offers()
