"""No other way of starting or going on gets round a job's precautions."""

import time
from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from console.kit.config import config_file
from console.kit.models import Notification, Token
from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.authoring import OnKeys
from splitter.engine.inputs import File, digest, read
from splitter.engine.models import Chain, Run
from splitter.engine.request import Request
from splitter.engine.routines import chains
from splitter.engine.runs import control
from splitter.engine.start import distribute_data, look_at, run_job
from splitter.sources import session
from splitter.statement.authoring import OnSource
from tests.splitter.engine.rollout.support import on_items, save
from tests.splitter.engine.rollout.test_approval import fire
from tests.support.work import add_items, load, values, work

pytestmark = pytest.mark.django_db


@pytest.fixture
def outsider(client, user_in):
    headers = {"Authorization": f"Bearer {Token.objects.issue(user_in('Operator'), 'test')}"}
    return lambda path, body=None: (
        client.post(
            f"/api/{path}", body, content_type="application/json", headers=headers
        ).status_code
    )


def register(monkeypatch, kind):
    monkeypatch.setitem(component.registry, kind.name, kind())


@pytest.mark.parametrize(
    ("type", "one", "other"),
    [("decimal", "1.5", "+1.50"), ("timestamp", "2026-03-01 09:00", "2026-03-01 08:00Z")],
)
def test_equal_inputs_are_the_same_work_however_they_are_spelled(type, one, other):
    first, second = read("x", type, one, "Europe/Paris"), read("x", type, other, "UTC")
    assert digest({"x": first}) == digest({"x": second})


def test_a_list_from_an_export_loses_the_apostrophes_that_guard_its_text():
    exported = read("ids", "text[]", File(b"ids\n'-5\n'a\n"), "UTC")
    assert exported == read("ids", "text[]", ["-5", "'a"], "UTC")


def test_a_list_of_numbers_with_thousands_is_not_cut_at_its_commas():
    with pytest.raises(Refusal, match="not clear where"):
        read("ids", "integer[]", File(b"1,234\n2,567\n"), "UTC")


def test_a_job_with_inputs_needs_a_real_time_zone():
    with pytest.raises(Refusal, match="time zone"):
        on_items("id = :id", inputs={"id": "integer"}, time_zone="Amsterdam")


def test_an_outsider_neither_resumes_nor_undoes(shop, outsider):
    shop.add_items(10)
    run = work(run_job(on_items("", groups=["Billing"], pause_after=4)))
    assert outsider(f"runs/{run.pk}/resume") == 403
    assert outsider(f"runs/{run.pk}/cancel") == 200
    assert outsider("runs", {"component": "undo_table", "parameters": {"run": run.pk}}) == 403
    assert shop.values() == {0: 6, 1: 4}


def test_an_outsider_does_not_take_over(outsider):
    add_items(10)
    run = work(run_job(save(groups=["Billing"], pause_after=1)))
    control.cancel(run.pk)
    assert outsider("runs", {"component": "add_one", "take_over": run.pk}) == 403
    assert not Run.objects.get().is_taken_over


def test_a_corrected_request_is_held_to_max_keys(shop):
    shop.add_items(100)
    run = work(run_job(on_items("", max_keys=5)))
    control.cancel(run.pk)
    corrected = {**run.request.parameters, "where": "id > 1"}
    later = work(distribute_data(Request("table", parameters=corrected, take_over=run.pk)))
    assert (later.state, shop.values()) == ("paused", {0: 100})


def test_running_a_corrected_request_again_needs_approval(shop, administrator):
    shop.add_items(10)
    run = run_job(on_items("", approval=True))
    control.reject(run.pk)
    corrected = distribute_data(replace(run.request, take_over=run.pk))
    control.approve(work(corrected).pk), work(corrected)
    administrator.post(reverse("run_again", args=[corrected.pk]))
    assert (work(run.job.runs.first()).state, shop.values()) == ("awaiting_approval", {1: 10})


def test_records_that_an_input_selected_can_be_taken_over():
    load("records", "object_type,id,region\nA,1,EU\nA,2,EU\nA,3,US")
    targets = [{"name": "A", "where": "region = :region"}]
    job = save(
        component="assignment", object_types=targets, inputs={"region": "text"}, pause_after=1
    )
    run = work(run_job(job, inputs={"region": "EU"}))
    control.cancel(run.pk)
    assert work(distribute_data(replace(run.request, take_over=run.pk))).done == 1


def test_an_edited_chain_needs_approval_again(transactional_db):
    add_items(1), save(approval=True)
    chain = {"name": "C", "schedule": "0 1 * * *", "processes": [{"job": "J"}]}
    config_file.apply({"chains": [chain]})
    control.approve((first := fire(Chain)).pk), work(first)
    chain["processes"].append({"job": "J", "name": "Again", "on_success": ["J"]})
    config_file.apply({"chains": [chain]})
    assert (work(fire(Chain)).state, values()) == ("awaiting_approval", {1: 1})


def test_whoever_edited_a_chain_does_not_approve_its_schedule(transactional_db, administrator):
    job = save(approval=True)
    chain = {"name": "C", "schedule": "* * * * *", "notify": "badly", "processes-0-job": job.pk}
    rows = {"processes-TOTAL_FORMS": 1, "processes-INITIAL_FORMS": 0, "processes-0-wait_for": "all"}
    administrator.post(reverse("admin:engine_chain_add"), chain | rows)
    address = reverse("decide_on_run", args=[fire(Chain).pk])
    page = administrator.post(address, {"action": "approve"}, follow=True)
    assert "a chain that they have last edited" in page.text and not Run.objects.get().approved_by


def test_code_that_needs_approval_is_only_counted(shop, monkeypatch):
    class Own(OnSource):
        name, source = "own", "shop"

        def select(self, parameters):
            return "SELECT id FROM item"

        def work(self, rows):
            called.extend(rows.ids)

    called = []
    register(monkeypatch, Own), shop.add_items(5)
    assert work(look_at(save(component="own", approval=True), None, {})).state == "succeeded"
    assert not called


def test_a_call_that_outlasts_its_transaction_fails_its_key_once(shop, monkeypatch):
    class Own(OnSource):
        name, source = "own", "shop"

        def select(self, parameters):
            return "SELECT id FROM item"

        def work_one(self, row):
            called.append(row.id)
            time.sleep(1.3 if called == [1] else 0)

    called = []
    register(monkeypatch, Own), shop.add_items(2)
    monkeypatch.setattr(session, "DEAD_AFTER", session.DEAD_AFTER / 4)
    run = work(run_job(save(component="own", parameters={"statement_timeout": 1})))
    assert (run.state, called) == ("partial", [1, 2])
    assert "may have arrived" in run.failures.get().error
    control.retry(run.pk)
    assert (work(run).state, called) == ("succeeded", [1, 2, 1])


def test_a_chains_restart_keeps_the_keys_of_calls_that_all_failed(transactional_db, monkeypatch):
    class Call(OnKeys):
        name = "call"

        def select(self, parameters):
            return range(3)

        def work_one(self, row):
            keys.append(row.idempotency_key)
            if len(keys) <= 3:
                raise TimeoutError

    keys = []
    register(monkeypatch, Call), save(component="call")
    config_file.apply({"chains": [{"name": "C", "processes": [{"job": "J"}]}]})
    chain_run = chains.start(Chain.objects.get())
    work(Run.objects.first()), chains.restart(chain_run.pk), work(Run.objects.first())
    assert (len(keys), len(set(keys))) == (6, 3)


def test_a_count_and_its_rehearsal_start_one_run(shop, client_in):
    shop.add_items(10)
    job, operator = on_items("id > 0"), client_in("Operator")
    count = operator.post(reverse("act_on_job", args=[job.pk])).url
    assert "item on shop" in operator.get(count).text
    operator.post(operator.post(count, {"action": "rehearse"}).url), work(job.runs.get())
    operator.post(count)
    assert job.runs.count() == 1


def test_a_trial_says_how_many_of_its_keys_failed(shop):
    shop.add_items(20), shop.sql("ALTER TABLE item ADD CHECK (value = 0)")
    work(run_job(on_items("", pause_after=5)))
    assert "Of those, 5 failed." in Notification.objects.get().body


def test_an_approver_can_read_the_whole_list(shop, administrator):
    job = on_items("id = ANY(:wanted)", inputs={"wanted": "integer[]"}, approval=True)
    run = run_job(job, inputs={"wanted": list(range(50))})
    address = reverse("run_input", args=[run.pk, "wanted"])
    assert address in administrator.get(run.get_absolute_url()).text
    assert administrator.get(address).getvalue().split()[1:] == [b"%d" % n for n in range(50)]


def test_a_question_does_not_lose_a_list_from_a_file(administrator, monkeypatch):
    class Listed(OnKeys):
        name = "listed"

        def select(self, parameters):
            return parameters["wanted"]

        def work(self, rows):
            pass

    register(monkeypatch, Listed)
    job = save(component="listed", inputs={"wanted": "integer[]"}, pause_after=1)
    control.cancel(work(run_job(job, inputs={"wanted": [1, 2]})).pk)

    def post(**more):
        file = {"input-wanted-file": SimpleUploadedFile("a.csv", b"1\n2\n")}
        return administrator.post(reverse("job_inputs", args=[job.pk]), file | more)

    assert "choose the file again" in post().text and job.runs.count() == 1
    assert post(confirmed=1).status_code == 302 and job.runs.count() == 2
