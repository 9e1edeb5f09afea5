from contextlib import nullcontext

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.urls import reverse

from console.kit.config import config_file
from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.models import Chain, Run
from splitter.engine.routines import chains
from splitter.engine.runs import control
from splitter.engine.runs.summary import notes
from splitter.planning.models import Lock, Variant
from splitter.planning.preferences import CONFIGURATION
from splitter.planning.runs import master_lock
from tests.splitter.planning.support import (
    BY_ACCOUNT,
    COPY,
    DOUBLE,
    define,
    facts,
    put,
    set_up,
    start,
)
from tests.support.work import add_server, apply, configure, exported, work, work_once

pytestmark = pytest.mark.django_db

INVERT = {"type": "formula", "formula": {"amount": "16 / amount"}}


@pytest.fixture
def failing():
    """Account b makes the second of three steps divide by zero."""
    set_up("a,1,x,1 b,1,x,0 c,1,x,4")
    define((DOUBLE, BY_ACCOUNT), (INVERT, BY_ACCOUNT), (DOUBLE, BY_ACCOUNT))


def test_without_packaging_an_error_saves_nothing(failing):
    run = work(start(without_packaging=True))
    assert (run.state, facts()) == ("failed", "a,1,x,1.00 b,1,x,0.00 c,1,x,4.00")
    assert not Lock.objects.exists()


def test_after_an_error_a_retry_does_only_what_is_left(failing):
    run = work(start())
    assert (run.state, run.done, run.failed, run.steps.count()) == ("partial", 5, 1, 2)
    assert facts() == "a,1,x,8.00 b,1,x,0.00 c,1,x,2.00"
    (failure,) = exported("failures", run)
    assert "(account b)" in failure["id"] and "division by zero" in failure["error"]
    assert not Lock.objects.exists()

    control.retry(run.pk)
    assert Lock.objects.exists() and work(run).state == "partial"

    put("b,1,x,16 new,1,x,0")
    with pytest.raises(Unconfirmed, match="the filtered data in Plan changed"):
        control.retry(run.pk)
    assert not Lock.objects.exists()
    control.retry(run.pk, confirmed=True)
    # The second step keeps its packages, so it never meets the new account. The third does.
    assert (work(run).state, run.steps.last().total) == ("succeeded", 4)
    assert facts() == "a,1,x,16.00 b,1,x,2.00 c,1,x,4.00 new,1,x,0.00"


def test_a_retry_asks_only_when_its_own_data_has_changed():
    set_up("a,1,x,0 a,3,x,1")
    define((COPY, {"filter": {"version": 2}}), (INVERT, {"filter": {"version": 2}}))
    run = work(start())
    put("a,3,x,2")
    control.retry(run.pk)
    work(run)
    put("a,1,x,2")
    with pytest.raises(Unconfirmed, match="source or reference data in Plan"):
        control.retry(run.pk)


def test_a_corrected_function_takes_over_the_packages_that_are_left(failing):
    earlier = work(start())
    with pytest.raises(Refusal, match="must be the same"):
        start(without_packaging=True, request={"take_over": earlier.pk})
    apply('[[planning_functions]]\nname = "Sequence 2"\nformula = { amount = "amount + 5" }')
    put("0,1,x,0")
    with pytest.raises(Refusal, match=r"filtered data in Plan changed.*accept_changed_data"):
        start(request={"take_over": earlier.pk})
    assert not Lock.objects.exists()
    run = work(start(request={"take_over": earlier.pk}, accept_changed_data=True))
    assert run.state == "succeeded" and "as confirmed" in notes(run)[0]
    assert facts() == "0,1,x,0.00 a,1,x,16.00 b,1,x,10.00 c,1,x,4.00"


@pytest.mark.parametrize("change", ["nothing", "source", "cube"])
def test_a_take_over_of_a_cancelled_run_asks_only_if_its_data_has_changed(change):
    set_up("a,1,x,1")
    define((COPY, {"filter": {"version": 2}}))
    control.cancel((earlier := start()).pk)
    if change == "source":
        put("a,1,x,2")
    if change == "cube":
        set_up(key_figures=[{"name": "amount", "decimals": 3}])
    with nullcontext() if change == "nothing" else pytest.raises(Refusal, match="in Plan changed"):
        assert work(start(request={"take_over": earlier.pk})).state == "succeeded"


@pytest.mark.parametrize(
    ("packaging", "name", "count"),
    [
        ("2 per account", "account", 3),
        ("2 per account from cubes", "account", 2),
        ("2 packages", "account", 2),
        ("50 packages", "account", 5),
        ("none", "", 1),
    ],
)
def test_values_come_from_master_data_or_the_cubes(packaging, name, count):
    set_up("a,1,x,1 b,1,x,1 c,2,x,1 z,1,x,1")
    apply('[[characteristics]]\nname = "account"\nvalues = ["d", "e"]')
    define((DOUBLE, {"filter": {"account": "!z", "version": 1}}))
    run = work(start(packaging={"10": packaging}))
    assert (run.steps.get().context["characteristic"], run.total) == (name, count)
    assert facts() == "a,1,x,2.00 b,1,x,2.00 c,2,x,1.00 z,1,x,1.00"


def test_with_nothing_permitted_automatic_packaging_is_one_subjob():
    set_up("a,1,x,1 b,1,x,1", lock_relevant=["version"])
    define((COPY, {"packaging": "automatic"}))
    run = work(start())
    assert run.total == 1 and run.events.filter(message__contains="one subjob").exists()


def test_too_many_packages_are_refused_at_the_start():
    set_up(" ".join(f"{n},1,x,1" for n in range(1001)))
    define((DOUBLE, {}), (DOUBLE, BY_ACCOUNT))
    with pytest.raises(Refusal, match=r"Step 20.*1,001 packages"):
        start()


def test_packages_go_to_the_planning_configuration_whatever_its_threshold():
    set_up("a,1,x,1 b,1,x,1 c,1,x,1")
    define((DOUBLE, BY_ACCOUNT))
    planner, _ = add_server("a"), add_server("b")
    configure("Planning", threshold=1000, minimum=500, a=1, b=2)
    configure("Other", a=1)
    CONFIGURATION.set("Planning")
    for request, servers in [({}, ["a", "b", "b"]), ({"configuration": "Other"}, ["a"])]:
        run = start(request=request)
        work_once(planner)
        assert [task.server for task in run.tasks.exclude(step=None)] == servers
        work(run)


def test_the_form_names_the_configuration_that_a_blank_stands_for(administrator):
    configure("Planning", a=1)
    configure("Other", a=1)
    assert "The default (Other)" in administrator.get("/distribute/?component=planning").text
    CONFIGURATION.set("Planning")
    assert "The default (Planning)" in administrator.get("/distribute/?component=planning").text
    assert "The default (Other)" in administrator.get("/distribute/?component=loyalty").text


def test_a_job_in_a_chain_with_its_variant_and_its_own_packaging():
    set_up("a,1,x,1 b,1,x,1")
    define(({"type": "revalue", "percent": {"amount": "$p"}}, {}))
    document = """
        [[planning_sequences]]
        name = "Sequence"
        steps = [{ number = 5, input_template = "Input" }, { number = 30, function = "Sequence 1" }]
        [[variants]]
        name = "Up"
        values = { p = 10 }
        [[jobs]]
        name = "Nightly"
        component = "planning"
        parameters = { sequence = "Sequence", variant = "Up", packaging = { 30 = "1 per account" } }
        [[chains]]
        name = "Night"
        processes = [{ job = "Nightly" }]
    """
    with pytest.raises(Refusal, match="Unknown step “5”"):
        apply(document.replace("30 = ", "5 = "))
    apply(document)
    chains.start(Chain.objects.get())
    run = work(Run.objects.get())
    assert [(step.label, step.total) for step in run.steps.all()] == [("Step 30: Sequence 1", 2)]
    assert facts() == "a,1,x,1.10 b,1,x,1.10"


def test_a_users_variant_is_theirs_alone(user_in):
    set_up("a,1,x,1")
    define((DOUBLE, {}))
    config_file.apply({"variants": [{"name": "Mine", "user": "operator"}]})
    with pytest.raises(PermissionDenied, match="belongs to operator"):
        start(variant="Mine", user=user_in("Administrator"))
    with pytest.raises(Refusal, match="belongs to operator"):
        start(variant="Mine")
    assert work(start(variant="Mine", user=user_in("Operator"))).state == "succeeded"


@pytest.mark.parametrize("action", ["retry", "resume"])
def test_a_run_under_a_users_variant_goes_on_only_for_them(failing, client_in, action):
    owner, other = client_in("Operator"), client_in("Administrator")
    config_file.apply({"variants": [{"name": "Mine", "user": "operator"}]})
    run = start(variant="Mine", user=User.objects.get(username="operator"))
    control.pause(run.pk) if action == "resume" else work(run)
    address = reverse("control_run", args=[run.pk])
    assert "belongs to operator" in other.post(address, {"action": action}, follow=True).text
    with pytest.raises(Refusal, match="belongs to operator"):
        control.act(action, run.pk)
    assert Run.objects.get().is_at_rest
    owner.post(address, {"action": action})
    assert Run.objects.get().is_working


def test_a_variant_and_its_paused_run_follow_a_renamed_user(user_in):
    set_up("a,1,x,1")
    define((DOUBLE, {}))
    config_file.apply({"variants": [{"name": "Mine", "user": "operator"}]})
    owner = user_in("Operator")
    run = start(variant="Mine", user=owner)
    control.pause(run.pk)
    owner.username = "renamed"
    owner.save()
    namesake = User.objects.create_superuser("operator")

    assert Variant.find("Mine").user == "renamed"
    lock = Lock.objects.get()
    assert master_lock.may_delete(lock, owner) and not master_lock.may_delete(lock, namesake)
    with pytest.raises(Refusal, match="belongs to renamed"):
        control.act("resume", run.pk, user=namesake)
    control.act("resume", run.pk, user=owner)
    assert work(run).state == "succeeded"


def test_a_value_that_master_data_lacks_is_pointed_out():
    set_up("a,Actual,x,1")
    copy = {"type": "copy", "from": {"version": "Actual"}, "to": {"version": "Plan"}}
    define((copy, {}), (DOUBLE, {"filter": {"version": "Plan", "account": ["#", "a", "!z"]}}))
    assert notes(work(start())) == [
        "Step 20: Sequence 2: account has no value “z”. Known: a.",
    ]


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("2031", "Step 10.*copies from version “2031”, which does not exist. Did you mean"),
        ("2013; 31", "“31”, which does not exist"),
        ("2030..2040", "“version: 2030..2040”, where there are no facts"),
        ("2015", "where there are no facts"),
    ],
)
def test_a_copy_from_nothing_is_refused_before_anything_is_locked(base, message):
    set_up("a,2013,x,1 a,Plan,x,5")
    apply('[[characteristics]]\nname = "version"\nvalues = [2015]')
    define(({"type": "copy", "from": {"version": "$base"}, "to": {"version": "Plan"}}, {}))
    with pytest.raises(Refusal, match=message):
        start(values=f"base: {base}")
    assert not (Run.objects.exists() or Lock.objects.exists())


def test_a_copy_may_read_what_an_earlier_step_writes():
    set_up("a,1,x,1 a,3,x,9")
    define((COPY, {}), (COPY | {"from": {"version": 2}, "to": {"version": 3}}, {}))
    work(start())
    assert facts() == "a,1,x,1.00 a,2,x,1.00 a,3,x,1.00"


BACK_UP = {"type": "copy", "from": {"version": "Actual"}, "to": {"version": "Backup"}}
ROLL_ON = {"type": "copy", "from": {"month": "$base"}, "to": {"month": "2027"}}


@pytest.mark.parametrize("version", ["Plan", "Plan; Backup"])
@pytest.mark.parametrize("base", ["2031..2032", "2031", "2024"])
def test_an_earlier_step_that_cannot_fill_the_source_excuses_nothing(base, version):
    set_up("a,Actual,2025,5 a,Budget,2024,3 a,Plan,2026,7 a,Plan,2027,9")
    apply('[[characteristics]]\nname = "month"\nvalues = [2031]')
    define((BACK_UP, {}), (ROLL_ON, {"filter": {"version": version.split("; ")}}))
    with pytest.raises(Refusal, match=r"Step 20.*where there are no facts"):
        start(values={"base": base})


def test_a_source_may_be_filled_by_way_of_several_steps():
    set_up("a,Actual,2025,5 a,Plan,2027,9")
    restore = {"type": "repost", "from": {"version": "Backup"}, "to": {"version": "Plan"}}
    define((BACK_UP, {}), (restore, {}), (ROLL_ON, {"filter": {"version": "Plan"}}))
    work(start(values={"base": "2025"}))
    assert facts() == "a,Actual,2025,5.00 a,Plan,2025,5.00 a,Plan,2027,5.00"


def test_a_take_over_checks_the_sources_of_the_steps_that_are_left():
    set_up("a,1,2026,8 a,2,2027,50")
    apply('[[characteristics]]\nname = "month"\nvalues = [2031]')
    clear = ({"type": "delete"}, {"filter": {"version": 1}})
    divide = ({"type": "formula", "formula": {"amount": "amount / $by"}}, {})
    define((COPY, {"filter": {"month": 2026}}), clear, divide, (ROLL_ON, {}))
    request = {"take_over": work(start(values={"by": "0", "base": "2026"})).pk}
    with pytest.raises(Refusal, match=r"Step 40.*where there are no facts"):
        start(values={"by": "2", "base": "2031"}, request=request)
    work(start(values={"by": "2", "base": "2026"}, request=request))
    assert facts() == "a,2,2026,4.00 a,2,2027,4.00"
