from multiprocessing import get_context

import pytest
from django.db import connection

import tests.sla.actions  # noqa: F401
from console.kit import sql
from console.kit.models import Notification
from sla import actions
from sla.agents import escalate
from sla.models import Interval, ServiceLevel
from sla.rules.case import ATTEMPTS
from tests.sla.support import GOAL, add, drain, fired, get, interval, level, prefer
from tests.support.work import assert_invariants, values

pytestmark = pytest.mark.django_db(transaction=True)


def end_back_offs():
    sql.execute(
        """UPDATE sla_assignment SET retry_at = now(), wake_at = now()
           WHERE retry_at IS NOT NULL AND wake_at IS NOT NULL"""
    )


def test_an_action_commits_with_its_event():
    level(goal={**GOAL, "action": "count"})
    add(25)
    assert interval().processed == 20
    drain()
    assert (values(), Notification.objects.count()) == ({1: 25}, 25)


def test_no_merged_interval_runs_an_action():
    level()
    level("Acting", goal={**GOAL, "action": "count"})
    add(30, hours=4)
    add(50, level="Acting", prefix="A")
    while escalate("a"):
        pass
    assert (values(), Notification.objects.count()) == ({1: 50}, 80)
    assert max(Interval.objects.values_list("goal", flat=True)) == 20


def test_a_failing_action_backs_off_is_parked_in_view_and_can_be_retried(client_in):
    level(goal={**GOAL, "action": "fail", "reassign": "lead"})
    add()
    for _ in range(ATTEMPTS):
        assert [interval().failed, interval().failed] == [1, 0]
        end_back_offs()
    assert (interval().failed, get().state, get().urgency) == (0, "parked", 10)
    assert (fired("type"), values(), get().assignee) == ([], {}, "desk")
    assert "is parked" in Notification.objects.get().subject
    operator = client_in("Operator")
    assert "parked because an action fails: 1" in operator.get("/").text
    assert "No line for goal at urgency 30" in operator.get("/sla/agent/").text
    assert_invariants()

    ServiceLevel.objects.update(goal_action="count")
    operator.post("/sla/assignment/", {"action": "retry", "_selected_action": get().pk})
    assert (interval().processed, values(), get().error) == (1, {1: 1}, "")


def test_failing_actions_starve_nothing():
    level("Broken", goal={**GOAL, "action": "fail"})
    level()
    add(12, hours=5, level="Broken", prefix="B")
    add(4)
    prefer(SLAUnitsToRetrieve=8, SLAUnitsToProcess=3)
    first, second = interval(), interval()
    assert (first.failed, first.processed, first.go_on) == (8, 0, True)
    assert (second.failed, second.processed) == (4, 3)


@pytest.mark.parametrize(
    ("name", "error"), [("swallow", "aborted"), ("count", "Unknown action “count”")]
)
def test_other_ways_to_fail(name, error, monkeypatch):
    level(goal={**GOAL, "action": name})
    add()
    monkeypatch.delitem(actions.registry, "count")
    assert interval().failed == 1
    assert error in get().error and fired("type") == []


def test_an_action_that_hangs_is_left_behind():
    level("Hanging", goal={**GOAL, "action": "hang"})
    level()
    add(3, hours=5, level="Hanging", prefix="H")
    add(2)
    prefer(SLAActionTimeout=1, SLAUnitsToProcess=2)
    turn = interval()
    assert (turn.failed, fired("assignment"), values()) == (1, ["T1", "T2"], {})
    assert get("H1").error == "It did not end within 1 s."


def test_an_action_that_kills_its_process_backs_off_and_is_parked():
    def agent_dies():
        end_back_offs()
        connection.close()
        (process := get_context("fork").Process(target=interval)).start()
        process.join()
        # The server may not have noticed yet.
        sql.execute("SELECT FROM sla_assignment FOR UPDATE")
        end_back_offs()
        return process.exitcode == 1

    level("Deadly", goal={**GOAL, "action": "die"})
    level(goal={**GOAL, "action": "count"})
    add(hours=5, level="Deadly", prefix="D")
    assert agent_dies() and agent_dies()
    add(2)
    assert (interval().failed, fired("assignment")) == (1, ["T1", "T2"])
    assert (get("D1").error, interval().failed) == ("The process ended while the action ran.", 0)
    for _ in range(ATTEMPTS - 1):
        assert agent_dies() and interval().failed == 1
    assert (agent_dies(), get("D1").state, values()) == (False, "parked", {1: 2})
    assert_invariants()
