"""A second person, and who may start what."""

import pytest
from auditlog.models import LogEntry
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied
from django.core.management import CommandError
from django.urls import reverse
from django.utils import timezone

from console.kit.config import config_file
from console.kit.models import Notification, Token
from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.agents import start_what_is_due
from splitter.engine.models import Chain, Job, Run
from splitter.engine.request import Request
from splitter.engine.routines import chains
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run
from splitter.engine.start import distribute_data, run_job
from splitter.statement.authoring import OnSource
from tests.splitter.engine.rollout.support import on_items, save
from tests.support.work import add_items, assert_invariants, command, values, work

JSON = {"content_type": "application/json"}


@pytest.fixture(autouse=True)
def invariants(db):
    yield
    assert_invariants()


@pytest.fixture
def ann(user_in):
    return user_in("Administrator")


@pytest.fixture
def bob(db):
    return User.objects.create_superuser("bob")


def fire(model=Job):
    model.objects.update(next_at=timezone.now())
    start_what_is_due("a")
    return find_run(Run.objects.exclude(job=None).first().pk)


def test_what_runs_is_what_another_person_approved(shop, ann, bob, user_in):
    shop.add_items(10)
    job = on_items("id <= :last", inputs={"last": "integer"}, approval=True, notify="never")
    run = work(run_job(job, ann, inputs={"last": 3}))
    assert (run.state, run.rehearsal.state, shop.values()) == (
        "awaiting_approval",
        "succeeded",
        {0: 10},
    )
    assert "waits for approval" in Notification.objects.get().body
    on_items("id > :last")
    for action in ("resume", "pause", "retry"):
        with pytest.raises(Refusal, match="awaiting approval"):
            control.act(action, run.pk)
    with pytest.raises(Refusal, match="Nobody approves"):
        control.approve(run.pk, ann)
    with pytest.raises(PermissionDenied):
        control.approve(run.pk, user_in("Operator"))
    control.approve(run.pk, bob)
    with pytest.raises(Refusal, match="Cannot reject"):
        control.reject(run.pk, bob)
    assert (work(run).approved_by, shop.values()) == ("bob", {0: 7, 1: 3})


def test_nothing_approves_a_run_before_its_rehearsal_has_ended(shop, administrator, client, bob):
    shop.add_items(3)
    run = find_run(run_job(on_items("", approval=True)).pk)
    reason = f"Its rehearsal, run {run.rehearsal_id}, has not ended"
    headers = {"Authorization": f"Bearer {Token.objects.issue(bob, 'token')}"}
    assert reason in client.post(f"/api/runs/{run.pk}/approve", headers=headers).text
    address = reverse("decide_on_run", args=[run.pk])
    assert reason in administrator.post(address, {"action": "approve"}, follow=True).text
    with pytest.raises(CommandError, match=reason):
        command("runs", "approve", run.pk)
    assert (work(run).state, shop.values()) == ("awaiting_approval", {0: 3})
    command("runs", "approve", run.pk)
    assert (work(run).state, shop.values()) == ("succeeded", {1: 3})


@pytest.mark.parametrize("action", ["reject", "cancel"])
def test_a_run_that_is_not_approved_does_nothing_and_lets_the_next_start(action, ann):
    add_items(3)
    run = run_job(job := save(approval=True), ann)
    assert command("runs", action, run.pk)["state"] == "cancelled"
    with pytest.raises(Refusal, match="it is cancelled"):
        control.approve(run.pk)
    assert (work(run_job(job)).state, values()) == ("awaiting_approval", {0: 3})


def test_a_command_waits_too_and_approves_as_the_system_account():
    add_items(3)
    save(approval=True)
    run = command("run_job", "J", "--no-wait")
    assert run["state"] == "awaiting_approval" and "runs approve" in run["notes"][0]
    assert command("runs", "approve", run["id"])["approved_by"].startswith("the system account ")
    assert LogEntry.objects.get(changes_text="Approve").additional_data["command"] == "runs"
    assert work(find_run(run["id"])).state == "succeeded"


def test_a_schedule_is_approved_once_and_again_after_each_edit(bob):
    add_items(1)
    job = save(approval=True, schedule="0 1 * * *")
    control.approve((by_hand := run_job(job)).pk, bob)
    work(by_hand)
    assert (first := fire()).state == "awaiting_approval"
    assert fire() == first and "Waiting for a second person" in Job.objects.get().schedule_error
    control.approve(first.pk, bob)
    work(first)
    save(schedule_paused=False, notify="always")
    assert ((second := work(fire())).state, second.approved_by) == ("succeeded", "bob")
    save(chunk_size=5), save(chunk_size="")
    assert fire().state == "awaiting_approval"


def test_whoever_edited_a_job_does_not_approve_its_schedule(ann, bob):
    job = save(approval=True, schedule="0 1 * * *")
    job.editor, job.chunk_size = ann.username, 5
    job.save()
    with pytest.raises(Refusal, match="last edited"):
        control.approve(fire().pk, ann)


def test_a_chain_waits_for_its_process_and_its_schedule_is_approved_once(transactional_db, bob):
    add_items(1)
    save(approval=True)
    config_file.apply(
        {"chains": [{"name": "C", "schedule": "0 1 * * *", "processes": [{"job": "J"}]}]}
    )
    control.approve((first := fire(Chain)).pk, bob)
    work(first)
    assert work(fire(Chain)).state == "succeeded"
    by_hand = chains.start(Chain.objects.get())
    assert Run.objects.first().state == "awaiting_approval"
    chains.cancel(by_hand.pk)
    assert (Run.objects.first().state, values()) == ("cancelled", {2: 1})


def test_running_again_and_taking_over_need_approval_too(shop, administrator):
    shop.add_items(10)
    run = run_job(on_items("", approval=True, pause_after=1))
    control.approve(work(run).pk)
    control.cancel(work(run).pk)
    corrected = distribute_data(
        Request("table", parameters=run.request.parameters, take_over=run.pk)
    )
    assert corrected.state == "awaiting_approval"
    control.cancel(corrected.pk)
    administrator.post(reverse("run_again", args=[run.pk]))
    again = run.job.runs.first()
    assert again.pk > corrected.pk and again.state == "awaiting_approval"
    control.cancel(again.pk)
    on_items("id > 0")
    assert "has been edited since" in administrator.post(reverse("run_again", args=[run.pk])).text


def test_groups_narrow_a_job(shop, ann, client_in):
    shop.add_items(1)
    client, operator = client_in("Operator"), User.objects.get(username="operator")
    job = on_items("", groups=["Billing"])
    config_file.apply({"chains": [{"name": "C", "processes": [{"job": "J"}]}]})
    run = work(run_job(job, ann))
    assert "Run now" not in client.get(job.get_absolute_url()).text
    for name, pk in {
        "act_on_job": job.pk,
        "act_on_chain": Chain.objects.get().pk,
        "run_again": run.pk,
        "undo_table": run.pk,
    }.items():
        assert client.post(reverse(name, args=[pk])).status_code == 403
    operator.groups.add(Group.objects.create(name="Billing"))
    assert work(run_job(job, operator)).state == "succeeded"


def test_code_on_a_source_that_is_no_job_takes_the_right_to_write_sql(shop, user_in, monkeypatch):
    class Own(OnSource):
        name, source = "own", "shop"

    monkeypatch.setitem(component.registry, "own", Own())
    operator = user_in("Operator")
    with pytest.raises(PermissionDenied):
        distribute_data(Request("own"), operator)
    assert run_job(save(component="own"), operator).state == "planning"


def test_a_look_starts_only_the_job_that_it_counted_and_only_once(shop, client_in):
    shop.add_items(10)
    job, operator = on_items("id > 3"), client_in("Operator")
    look = operator.post(reverse("act_on_job", args=[job.pk])).url
    assert work(Run.objects.get()).steps.get().context["rows"] == 7 and shop.values() == {0: 10}
    assert client_in("Administrator").post(look).status_code == 404
    assert "nothing has been changed yet" in operator.get(look).text
    assert operator.post(look).url == operator.post(look).url
    page = operator.get(look).text
    assert "has been started since" in page and "had been sent before" in page
    assert "nothing has been changed yet" not in page and 'value="start"' not in page
    work(job.runs.get())
    on_items("id > 0")
    assert "has been edited" in operator.post(look).text and shop.values() == {0: 3, 1: 7}


def test_each_step_through_the_api(shop, client, user_in, bob):
    def call(user, method, path, body=None, **headers):
        headers["Authorization"] = f"Bearer {Token.objects.issue(user, str(Token.objects.count()))}"
        answer = getattr(client, method)(f"/api/{path}", body, headers=headers, **JSON)
        if run := Run.objects.first():
            work(run)
        return answer.json() | {"status": answer.status_code}

    shop.add_items(200)
    on_items("id > :least", inputs={"least": "integer"}, approval=True, pause_after="1%")
    operator, body = user_in("Operator"), {"inputs": {"least": 100}}
    assert (
        call(operator, "post", "jobs/J/runs", {"inputs": {"least": "x"}})["errors"][0]["field"]
        == "least"
    )
    rehearsal = call(operator, "post", "jobs/J/rehearsals", body)
    found = call(operator, "get", f"rehearsals/{rehearsal['id']}")
    assert (found["report"]["rows"], found["sample"]) == (100, None)
    key = {"Idempotency-Key": "k"}
    run = call(operator, "post", "jobs/J/runs", body, **key)
    assert (run["state"], run["inputs"]) == ("awaiting_approval", {"least": "100"})
    assert call(operator, "post", "jobs/J/runs", {"inputs": {"least": 1}}, **key)["status"] == 422
    assert run["request"]["parameters"]["where"] == "id > :least"
    assert call(bob, "get", f"rehearsals/{run['rehearsal']}")["report"]["rows_affected"] == 100
    assert call(operator, "post", f"runs/{run['id']}/approve")["status"] == 403
    assert call(bob, "post", f"runs/{run['id']}/approve")["approved_by"] == "bob"
    assert shop.values() == {0: 199, 1: 1}
    call(operator, "post", f"runs/{run['id']}/resume")
    assert shop.values() == {0: 100, 1: 100}
    assert LogEntry.objects.get(changes_text="Approve").actor == bob
