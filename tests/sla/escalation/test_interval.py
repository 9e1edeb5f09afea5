import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.kit.models import Delivery, Notification
from sla import changes
from sla.agents import escalate, purge_old_events, purge_old_intervals
from sla.models import Interval
from sla.views.timeline import timeline
from tests.sla.rules.test_working_time import HOUR
from tests.sla.support import GOAL, add, ago, drain, fired, get, interval, level, prefer
from tests.support.work import assert_invariants, command, exported

pytestmark = pytest.mark.django_db


def test_after_downtime_events_fire_in_order_with_their_effects():
    level()
    add(hours=100)
    assert command("sla_agent", "--once") == {"processed": 5}
    assert fired("type", "number") == [
        *[("goal", 1), ("deadline", 1), ("late", 1), ("late", 2), ("late", 3)]
    ]
    dues = [(each.due - get().start) / HOUR for each in get().events.order_by("pk")]
    assert (dues, get().urgency, get().assignee) == ([2, 8, 12, 16, 20], 90, "duty-manager")
    assert command("sla_agent", "--once") == {"processed": 0}
    assert_invariants()


def test_late_repeats_until_resolved_and_urgency_stops_at_100():
    level(deadline={"after": "1h"}, late={"every": "1h", "urgency": 40})
    add(hours=30.5)
    drain()
    assert (len(fired("type")), get().urgency) == (30, 100)


def test_notifications_go_to_the_steps_channels_or_nowhere():
    level(goal={**GOAL, "channels": ["ops"]}, deadline={"after": "8h", "notify": False})
    add(hours=9)
    drain()
    notification = Notification.objects.get()
    assert (notification.subject, notification.path) == (
        "T1 has passed its goal",
        get().get_absolute_url(),
    )
    assert Delivery.objects.get().channel_id == "ops"


@pytest.mark.parametrize(
    ("retrieve", "process", "refresh", "expected"),
    [(100, 20, False, 20), (3, 10, False, 3), (3, 10, True, 10), (100, 40, True, 25)],
)
def test_an_interval_takes_the_oldest_up_to_its_limits(retrieve, process, refresh, expected):
    level()
    add(25)
    prefer(SLAUnitsToRetrieve=retrieve, SLAUnitsToProcess=process)
    prefer(SLARefreshListEachIteration=refresh)
    assert command("sla_agent", "--once") == {"processed": expected}
    assert fired("assignment") == [f"T{n + 1}" for n in range(expected)]


def test_the_limits_hold_for_each_type():
    level()
    add(30, hours=100)
    assert interval().fired == {"goal": 20, "deadline": 20, "late": 20}


def test_a_backlog_is_caught_up_in_merged_intervals(monkeypatch):
    monkeypatch.setattr("sla.escalation.interval.SECONDS_OF_CATCHING_UP", 600)
    monkeypatch.setattr("sla.escalation.interval.MOST_MERGED_EVENTS", 100)
    level()
    add(250)
    prefer(SLACatchUp=False)
    assert not escalate("a")
    prefer(SLACatchUp=True)
    assert [escalate("a"), escalate("a")] == [False, False]
    logged = Interval.objects.order_by("pk").values_list("goal", "merged", "backlog")
    assert list(logged) == [
        *[(20, 1, True), (20, 1, True), (80, 4, True), (100, 5, True), (30, 5, False)],
        (0, 1, False),
    ]
    assert fired("assignment") == [f"T{n + 1}" for n in range(250)]


def test_only_progress_with_a_backlog_is_followed_at_once(monkeypatch):
    monkeypatch.setattr("sla.escalation.interval.SECONDS_OF_CATCHING_UP", 0)
    level()
    add(60)
    prefer(SLACatchUp=False)
    assert not escalate("a")
    prefer(SLACatchUp=True)
    assert [escalate("a") for _ in range(3)] == [True, False, False]
    logged = Interval.objects.order_by("pk").values_list("goal", "backlog")
    assert list(logged) == [(20, True), (20, True), (20, False), (0, False)]


def test_it_runs_only_where_it_is_enabled_but_once_always_works():
    level()
    add(50)
    prefer(SLAAgentServers="a, b", SLACatchUp=False)
    for server in "abc":
        escalate(server)
    prefer(SLAAgentEnabled=False)
    escalate("a")
    assert sorted(Interval.objects.values_list("node", flat=True)) == ["a", "b"]
    assert command("sla_agent", "--once") == {"processed": 10}


def test_nothing_fires_while_paused_or_once_resolved():
    level()
    add(2)
    changes.pause(get("T1").pk, "test")
    changes.resolve(get("T2").pk, "test")
    assert interval().processed == 0
    changes.resume(get("T1").pk, "test")
    drain()
    assert fired("assignment") == ["T1"]


def test_the_queries_do_not_grow_with_the_events():
    def queries(count, prefix):
        add(count, prefix=prefix)
        prefer(SLAUnitsToProcess=count)
        with CaptureQueriesContext(connection) as captured:
            assert interval().processed == count
        return len(captured)

    level()
    assert queries(2, "A") == queries(90, "B")


def test_only_the_events_of_long_resolved_assignments_are_purged_and_only_if_asked():
    level(goal=GOAL)
    add(3, hours=100)
    drain()
    changes.resolve(get("T1").pk, "test", ago(49))
    changes.resolve(get("T2").pk, "test", ago(47))
    before = exported("sla-assignments")
    assert not purge_old_events("a")
    prefer(SLAEventRetentionDays=2)
    assert [purge_old_events("a"), purge_old_events("a")] == [True, False]
    assert (fired("assignment"), exported("sla-assignments")) == (["T2", "T3"], before)
    assert timeline(get("T1"))[-1].what == "Events deleted"
    assert_invariants()


def test_intervals_are_kept_for_two_days():
    for hours in (49, 47):
        interval()
        Interval.objects.filter(ended__gt=ago(1)).update(ended=ago(hours))
    purge_old_intervals("a")
    assert Interval.objects.get().ended > ago(48)
