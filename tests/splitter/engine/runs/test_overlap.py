"""Once holds from one run to the next: at a start, a retry, a take-over and a chain's restart."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError
from django.db import connection
from django.test import Client
from django.utils import timezone

from console.kit.config import config_file
from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.agents import start_what_is_due
from splitter.engine.models import Chain, ChainRun, Job, Run
from splitter.engine.routines import chains
from splitter.engine.runs import control, overlap
from splitter.engine.start import run_job
from tests.support.counting.models import Item
from tests.support.work import add_items, add_one, assert_invariants, command, values, work

ADD = {"name": "Add", "component": "add_one", "failure_limit": 1}


@pytest.fixture
def job(db):
    add_items(200)
    config_file.apply({"jobs": [ADD], "chains": [{"name": "C", "processes": [{"job": "Add"}]}]})
    yield Job.objects.get()
    assert_invariants()


def half_done(start):
    """Stops after 120 of the 200 rows. The cause is then mended."""
    Item.objects.filter(pk=121).update(ceiling=0)
    start()
    run = work(Run.objects.first())
    start_what_is_due("a")
    Item.objects.update(ceiling=99)
    assert (run.state, run.done) == ("partial", 120)
    return run


def api_as(user):
    token = command("create_token", user.username)["token"]
    return Client(headers={"Authorization": f"Bearer {token}"})


@pytest.mark.parametrize("state", ["planning", "paused"])
def test_a_job_that_has_not_ended_is_refused_however_it_is_started(job, client_in, state):
    run, operator = run_job(job), client_in("Operator")
    if state == "paused":
        control.pause(run.pk)
    said = f"Run {run.pk} (Add) does the same work, and is {state}"
    assert said in operator.post(f"/jobs/{job.pk}/act/", {"confirmed": ""}).text
    answer = api_as(operator.get("/").context["user"]).post("/api/jobs/Add/runs")
    assert answer.status_code == 409 and said in answer.json()["errors"][0]["message"]
    with pytest.raises(CommandError, match=f"Run {run.pk} "):
        command("run_job", "Add")
    with pytest.raises(Refusal, match=f"Run {run.pk} "):
        add_one({"chunk_size": 7, "priority": "low"}, steps="1")
    Job.objects.update(parameters={"below": 50})
    with pytest.raises(Refusal, match=f"Run {run.pk} "):
        run_job(Job.objects.get())
    assert Run.objects.count() == 1 and add_one(below=9)


def test_of_two_starts_at_one_moment_one_is_refused(transactional_db):
    together = threading.Barrier(4)

    def start(_):
        together.wait()
        try:
            return bool(add_one())
        except overlap.Busy:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(start, range(4))) == 1


def test_a_schedule_and_a_chain_wait_and_a_chain_is_not_started_twice(job):
    by_hand = add_one()
    chain_run = chains.start(Chain.objects.get())
    Job.objects.update(schedule="0 0 1 1 *", next_at=timezone.now().replace(year=2020))
    start_what_is_due("a")
    (process,) = chains.summarise(chain_run.pk)["processes"]
    assert (process["state"], process["error"]) == (
        "waiting",
        f"It waits for run {by_hand.pk} to end.",
    )
    with pytest.raises(Refusal, match=f"Chain run {chain_run.pk} of the chain C is running"):
        chains.start(Chain.objects.get())
    for runs in (1, 2, 3):
        assert Run.objects.count() == runs
        work(by_hand)
        start_what_is_due("a")
    assert (chains.summarise(chain_run.pk)["state"], values()) == ("succeeded", {3: 200})


def test_a_waiting_chain_can_be_cancelled_and_leaves_the_other_run_alone(job):
    by_hand = run_job(job)
    chains.cancel(chains.start(Chain.objects.get()).pk)
    assert (ChainRun.objects.get().state, work(by_hand).state) == ("cancelled", "succeeded")


def test_the_console_asks_before_it_repeats_half_a_run_and_a_script_goes_on(job, administrator):
    run = half_done(lambda: run_job(job))
    for address in (f"/jobs/{job.pk}/act/", f"/chains/{Chain.objects.get().pk}/act/"):
        page = administrator.post(address, {"action": "run"}).text
        assert "is partial, with 120 rows done" in page and f"Retry run {run.pk}" in page
    assert Run.objects.count() == 1
    administrator.post(f"/jobs/{job.pk}/act/", {"action": "run", "confirmed": ""})
    assert (work(Run.objects.first()).state, values()) == ("succeeded", {2: 120, 1: 80})
    assert administrator.post(f"/jobs/{job.pk}/act/").status_code == 302
    control.cancel(Run.objects.first().pk)
    Item.objects.update(value=0)
    half_done(lambda: run_job(job))
    assert command("run_job", "Add", "--no-wait")["state"] == "planning"


def test_the_console_offers_a_chains_restart_in_place_of_a_new_run(job, administrator):
    half_done(lambda: chains.start(Chain.objects.get()))
    page = administrator.post(f"/chains/{Chain.objects.get().pk}/act/").text
    assert "had done 120 rows (Add)" in page and "Restart from what failed" in page


def test_a_dismissed_run_cannot_be_retried_and_is_still_asked_about(job, administrator):
    run = half_done(lambda: run_job(job))
    command("runs", "dismiss", run.pk)
    with pytest.raises(Refusal, match="it is dismissed"):
        control.retry(run.pk)
    assert "To do only the rest, take it over" in administrator.post(f"/jobs/{job.pk}/act/").text


@pytest.mark.parametrize("how", ["retry", "take over", "restart"])
def test_going_on_after_a_later_run_needs_confirming(job, user_in, how):
    old = half_done(lambda: chains.start(Chain.objects.get()))
    later = run_job(job)
    with pytest.raises(overlap.Busy):
        control.retry(old.pk, confirmed=True)
    work(later)
    arguments = {
        "retry": ["runs", "retry", old.pk],
        "take over": ["distribute_data", "--component", "add_one", "--take-over", old.pk],
        "restart": ["run_chain", "--restart", ChainRun.objects.get().pk],
    }[how]
    facts = f"run {old.pk} .* left undone, run {later.pk} has since done 80 rows.*--confirm"
    with pytest.raises(CommandError, match=facts):
        command(*arguments, "--no-wait")
    assert (work(old).state, values()) == ("partial", {2: 120, 1: 80})
    command(*arguments, "--no-wait", "--confirm")
    work(old)
    assert values() == {2: 200}


def test_the_api_and_the_page_ask_too(job, client_in):
    old, operator = half_done(lambda: chains.start(Chain.objects.get())), client_in("Operator")
    work(run_job(job))
    api, number = api_as(operator.get("/").context["user"]), ChainRun.objects.get().pk
    for address in (f"/api/runs/{old.pk}/retry", f"/api/chain-runs/{number}/restart"):
        answer = api.post(address)
        assert answer.status_code == 409 and "?confirm=true" in answer.text
    page = operator.post(f"/runs/{old.pk}/control/", {"action": "retry"}).text
    assert "has since done 80 rows" in page and "Retry all the same" in page
    page = operator.post(f"/chain-runs/{number}/control/", {"action": "restart"}).text
    assert "Restart all the same" in page
    assert api.post(f"/api/chain-runs/{number}/restart?confirm=true").json()["state"] == "running"


def test_the_question_names_every_later_run(job):
    old = half_done(lambda: run_job(job))
    for below in (1000, 122):
        Job.objects.update(parameters={"below": below})
        work(run_job(Job.objects.get()))
    with pytest.raises(Unconfirmed, match=r"has since done 1 row, run \d+ has since done 80 rows"):
        control.retry(old.pk)


def test_a_restart_does_not_skip_a_process_that_was_put_before_another(job):
    def define(*processes):
        config_file.apply({"chains": [{"name": "C", "processes": [{"job": "Add"}, *processes]}]})

    define({"job": "Add", "name": "Purge", "on_success": ["Add"]})
    half_done(lambda: chains.start(Chain.objects.get()))
    define(
        {"job": "Add", "name": "Archive", "on_success": ["Add"]},
        {"job": "Add", "name": "Purge", "on_success": ["Archive"]},
    )
    with pytest.raises(Refusal, match="“Purge” now follows “Archive”"):
        chains.restart(ChainRun.objects.get().pk)


def test_a_later_run_of_other_rows_is_no_reason_to_ask(job):
    old = half_done(lambda: run_job(job))
    Job.objects.update(parameters={"below": 100})
    work(run_job(Job.objects.get()))
    control.retry(old.pk)
    assert (work(old).state, values()) == ("succeeded", {2: 99, 1: 101})


def test_a_restart_asks_about_a_job_that_it_never_reached_and_that_was_run_by_hand(job):
    second = {"name": "Second", "component": "add_one", "parameters": {"below": 11}}
    processes = [{"job": "Add"}, {"job": "Second", "on_success": ["Add"]}]
    config_file.apply({"jobs": [second], "chains": [{"name": "C", "processes": processes}]})
    half_done(lambda: chains.start(Chain.objects.get()))
    work(run_job(Job.objects.get(name="Second")))
    with pytest.raises(Unconfirmed, match="the process “Second”: it is succeeded, with 10 rows"):
        chains.restart(ChainRun.objects.get().pk)


def test_a_take_over_does_every_selected_key_that_no_earlier_run_did(job):
    Job.objects.update(parameters={"below": 150})
    half_done(lambda: chains.start(Chain.objects.get()))
    Job.objects.update(parameters={"below": 130})
    Item.objects.filter(pk=125).update(ceiling=0)
    for below in (130, 1000):
        Job.objects.update(parameters={"below": below})
        chains.restart(ChainRun.objects.get().pk)
        work(Run.objects.first())
        start_what_is_due("a")
        Item.objects.update(ceiling=9)
    assert (ChainRun.objects.get().state, values()) == ("succeeded", {1: 200})


@pytest.mark.parametrize("name", [{"name": "Add"}, {}])
def test_a_restart_runs_the_job_that_has_replaced_the_failed_one(job, name):
    half_done(lambda: chains.start(Chain.objects.get()))
    corrected = {"name": "Corrected", "component": "add_one", "parameters": {"below": 151}}
    processes = [{"job": "Corrected", **name}]
    config_file.apply({"jobs": [corrected], "chains": [{"name": "C", "processes": processes}]})
    chains.restart(ChainRun.objects.get().pk)
    assert (work(Run.objects.first()).title, values()) == ("Corrected", {1: 150, 0: 50})


def test_a_restart_that_can_only_start_afresh_asks(job):
    half_done(lambda: chains.start(Chain.objects.get()))
    Job.objects.update(component="loyalty")
    with pytest.raises(Unconfirmed, match=r"can only start afresh.*used the component add_one"):
        chains.restart(ChainRun.objects.get().pk)
    chains.restart(ChainRun.objects.get().pk, confirmed=True)
    assert Run.objects.first().component_name == "loyalty"


def test_a_restart_runs_as_who_restarts_it(job, user_in):
    first, second = user_in("Operator"), user_in("Administrator")
    chain_run = chains.start(Chain.objects.get(), first)
    chains.cancel(chain_run.pk)
    first.is_active = False
    first.save()
    chains.restart(chain_run.pk, second)
    assert (Run.objects.first().user, ChainRun.objects.get().user) == (second, first)


def test_the_next_process_does_not_start_as_a_user_who_has_been_deactivated(job, user_in):
    processes = [{"job": "Add"}, {"job": "Add", "name": "Again", "on_success": ["Add"]}]
    config_file.apply({"chains": [{"name": "C", "processes": processes}]})
    chain_run = chains.start(Chain.objects.get(), user := user_in("Operator"))
    user.is_active = False
    user.save()
    work(Run.objects.get())
    start_what_is_due("a")
    assert "no active user" in chains.summarise(chain_run.pk)["processes"][1]["error"]
