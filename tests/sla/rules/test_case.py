from collections import Counter
from copy import copy
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sla.rules.advice import Advice, advise
from sla.rules.case import ATTEMPTS, Case, Rule, Step
from tests.sla.rules.test_working_time import HOUR, weekdays
from tests.sla.support import utc

MONDAY = utc("2026-06-01 09:00")


def rule_of(goal=2, deadline=8, late=4, times=3, hours=None):
    steps = {
        "goal": Step(goal * HOUR, 20, reassign="lead"),
        "deadline": Step(deadline * HOUR, 30, reassign="manager"),
        "late": Step(late * HOUR, 15),
    }
    return Rule("Support", steps, hours, times)


def planned(rule, **values):
    case = Case(1, "T1", 1, MONDAY, **values)
    case.plan(rule)
    return case


def fire_until(case, rule, now):
    events = []
    while (due := case.call[0]) and due <= now:
        events.append(case.fire(rule))
    return events


def test_a_pause_stops_only_working_time():
    rule = rule_of(hours=weekdays("9-17"))
    case = planned(rule, paused=utc("2026-06-01 16:00"))
    case.resume(rule, utc("2026-06-02 10:00"))
    assert (case.goal, case.deadline) == (utc("2026-06-01 11:00"), utc("2026-06-02 11:00"))


def test_a_goal_after_an_own_deadline_does_not_take_the_work_back():
    rule = rule_of()
    case = planned(rule, own_deadline=MONDAY + HOUR)
    events = fire_until(case, rule, MONDAY + 3 * HOUR)
    assert ([each.type for each in events], case.assignee) == (["deadline", "goal"], "manager")


def test_a_failing_action_backs_off_and_then_parks():
    case, now, waits = planned(rule_of()), MONDAY + 3 * HOUR, []
    for _ in range(ATTEMPTS):
        case.fail("No.", now)
        waits.append(case.call[0] and (case.call[0] - now).total_seconds())
    assert waits == [30, 60, 120, 240, None]


@given(
    lengths=st.tuples(st.integers(1, 9), st.integers(9, 30), st.integers(1, 9)),
    times=st.none() | st.integers(1, 5),
    hours=st.sampled_from([None, weekdays("9-17"), weekdays("22-06", zone="Asia/Tokyo")]),
    own=st.none() | st.integers(0, 60),
    marks=st.lists(st.integers(-5, 150), max_size=7),
)
def test_whenever_the_agent_looks_the_same_events_fire_once_and_in_order(
    lengths, times, hours, own, marks
):
    rule, end = rule_of(*lengths, times, hours), MONDAY + timedelta(days=12)
    case = planned(rule, own_deadline=None if own is None else MONDAY + own * HOUR)
    events = []
    for moment in [*(MONDAY + mark * HOUR for mark in sorted(marks)), end]:
        if case.paused:
            assert fire_until(case, rule, moment) == []
            case.resume(rule, moment)
        elif moment != end:
            events += fire_until(case, rule, moment - 3 * HOUR)
            case.paused = moment
    recomputed = copy(case)
    recomputed.plan(rule)
    assert recomputed == case
    expected = case.overdue(rule, end)
    events += (last := fire_until(case, rule, end))
    assert len(last) == sum(expected.values())

    after_downtime = planned(rule, own_deadline=case.own_deadline, pauses=case.pauses)
    assert fire_until(after_downtime, rule, end) == events
    assert [each.due for each in events] == sorted(each.due for each in events)
    assert len({each[1:3] for each in events}) == len(events) <= 2 + (times or 1000)
    assert case.urgency == min(10 + sum(rule.steps[each.type].urgency for each in events), 100)


@pytest.mark.parametrize(
    ("nodes", "peaks", "advice"),
    [
        (5, False, Advice(30, 7, True)),
        (5, True, Advice(45, 7, True)),
        (1, False, Advice(150, 300, False)),
        (4, False, Advice(38, 6, True)),
    ],
)
def test_advice(nodes, peaks, advice):
    assert advise(nodes, [150, 90, 60], peaks) == advice


@given(
    hours=st.sampled_from([None, weekdays("9-17"), weekdays("22-06", zone="Asia/Tokyo")]),
    marks=st.lists(st.integers(0, 150), max_size=6),
    lag=st.integers(0, 20),
)
def test_reopening_stops_the_clock_as_a_pause_does_and_fires_nothing_twice(hours, marks, lag):
    rule, end = rule_of(hours=hours), MONDAY + timedelta(days=30)
    moments = [MONDAY + mark * HOUR for mark in sorted(marks)]
    case, events = planned(rule), []
    for resolved, reopened in zip(moments[::2], moments[1::2], strict=False):
        # The agent may have gone on for a while, until it heard of the resolving.
        events += fire_until(case, rule, min(resolved + lag * HOUR, reopened))
        case.resolve(rule, resolved)
        assert fire_until(case, rule, end) == []
        case.reopen(rule, reopened)
    events += fire_until(case, rule, end)
    if not lag:
        assert [each.type for each in events] == ["goal", "deadline", "late", "late", "late"]
    # What fired while it was in truth resolved was too early, and fires again at its later time.
    dues = [each.due for each in events if each.type != "goal"]
    assert dues == sorted(set(dues)) and len(dues) == len(events) - 1
    assert [each.type for each in events if each.type != "goal"][-4:] == ["deadline", *["late"] * 3]
    assert case.deadline <= dues[-1]
    clock = case.clock(rule)
    assert [clock.between(MONDAY, due) / HOUR for due in (case.goal, case.deadline)] == [2, 8]


def test_a_fired_deadline_that_moves_into_the_future_fires_again_with_its_late_events():
    rule = rule_of(times=2)
    case, now = planned(rule), MONDAY + 13 * HOUR
    assert len(fire_until(case, rule, now)) == 3
    case.plan(rule_of(deadline=12, times=2))
    assert [type for _, type in case.pending] == ["late"]
    case.plan(rule := rule_of(deadline=20, times=2))
    events = fire_until(case, rule, MONDAY + 99 * HOUR)
    assert [(each.type, each.number, (each.due - MONDAY) / HOUR) for each in events] == [
        *[("deadline", 2, 20), ("late", 2, 24), ("late", 3, 28)]
    ]


def test_so_does_one_that_a_pause_entered_afterwards_moves():
    rule = rule_of()
    case = planned(rule)
    fire_until(case, rule, MONDAY + 9 * HOUR)
    case.paused = MONDAY + 3 * HOUR
    case.resume(rule, MONDAY + 9 * HOUR)
    assert case.call == (MONDAY + 14 * HOUR, "deadline")


@given(
    times=st.none() | st.integers(1, 3),
    moves=st.lists(st.tuples(st.integers(2, 40), st.integers(0, 15)), max_size=8),
)
def test_however_a_deadline_moves_it_fires_once_for_each_later_time(times, moves):
    case, now, events = planned(rule_of()), MONDAY, []
    for deadline, wait in moves:
        case.plan(rule := rule_of(deadline=deadline, times=times))
        is_later = all(each.due < case.deadline for each in events if each.type != "goal")
        counts = case.overdue(rule, now := now + wait * HOUR)
        events += (new := fire_until(case, rule, now))
        assert Counter(each.type for each in new) == counts
        assert ("deadline" in counts) == (is_later and case.deadline <= now)
    dues = [each.due for each in events if each.type != "goal"]
    assert dues == sorted(set(dues)) and len({each[1:3] for each in events}) == len(events)
