"""An assignment's times and escalations, as arithmetic. The agent, imports and users share it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from console.kit.hours.arithmetic import Hours
from sla.rules.working_time import Clock

GOAL, DEADLINE, LATE = TYPES = ("goal", "deadline", "late")
FIRST_URGENCY, TOP_URGENCY = 10, 100
ATTEMPTS = 5
FIRST_BACK_OFF = timedelta(seconds=30)
# Covers the moment between counting a try and locking the assignment for it.
RESERVED = timedelta(seconds=1)
YEARS = range(1970, 2200)

Pending = tuple[datetime, str]
"""When an event is due, and its type."""


@dataclass(frozen=True)
class Step:
    """When one type of event is due, and what it does."""

    length: timedelta | None = None
    urgency: int = 0
    notify: bool = False
    channels: tuple[str, ...] = ()
    reassign: str = ""
    action: str = ""


@dataclass(frozen=True)
class Rule:
    name: str
    steps: Mapping[str, Step]
    hours: Hours | None = None
    late_times: int | None = None

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.hours)


class Fired(NamedTuple):
    """A row of the table of events."""

    assignment_id: int
    type: str
    number: int
    due: datetime
    urgency: int
    reassigned: str
    acted: bool


@dataclass(slots=True)
class Case:
    """A row of the table of assignments, whose model says what each column means."""

    id: int
    key: str
    service_level_id: int
    start: datetime
    assignee: str = ""
    given_assignee: str = ""
    escalated: bool = False
    own_deadline: datetime | None = None
    goal: datetime | None = None
    deadline: datetime | None = None
    next_late: datetime | None = None
    resolved: datetime | None = None
    paused: datetime | None = None
    pauses: list[datetime] = field(default_factory=list)
    urgency: int = FIRST_URGENCY
    goal_fired: bool = False
    deadline_fired: bool = False
    lates_fired: int = 0
    tries: int = 0
    failures: int = 0
    error: str = ""
    retry_at: datetime | None = None
    given_resolved: datetime | None = None
    former_deadlines: int = 0
    former_lates: int = 0
    fired_until: datetime | None = None
    overridden_deadline: datetime | None = None
    reopened: datetime | None = None

    @property
    def awaits_deadline(self) -> bool:
        """A deadline fires if it is later than each deadline and late event that has fired.

        So one that is moved there fires again, whatever moved it, and one that is moved back
        does not.
        """
        if not (self.deadline and self.fired_until):
            return bool(self.deadline)
        return self.deadline > self.fired_until

    @property
    def _lates_since_deadline(self) -> int:
        return 0 if self.awaits_deadline else self.lates_fired

    @property
    def pending(self) -> list[Pending]:
        """The next event of each type, in the order in which they fire."""
        if self.resolved:
            return []
        times = [
            None if self.goal_fired else self.goal,
            self.deadline if self.awaits_deadline else None,
            self.next_late,
        ]
        events = [(due, type) for due, type in zip(times, TYPES, strict=True) if due]
        return sorted(events, key=itemgetter(0))

    @property
    def call(self) -> tuple[datetime | None, str]:
        """When the agent is to take it up, and for which type of event."""
        if self.paused or self.failures >= ATTEMPTS or not (pending := self.pending):
            return None, ""
        due, type = pending[0]
        return max(due, self.retry_at or due), type

    def clock(self, rule: Rule) -> Clock:
        if not self.pauses:
            return rule.clock
        return Clock(rule.hours, list(zip(self.pauses[::2], self.pauses[1::2], strict=True)))

    def plan(self, rule: Rule) -> None:
        """Works its times out from the rule. What has fired does not fire again."""
        self.goal = self._time_of(GOAL, rule)
        self.deadline = self.own_deadline or self._time_of(DEADLINE, rule)
        self._plan_late(rule)
        if self.resolved:
            self._remember_rules_deadline(rule)

    def correct(self, rule: Rule, start: datetime, own_deadline: datetime | None) -> None:
        """Changes a resolved assignment. Its own times move, for the rule may have changed."""
        clock = self.clock(rule)

        def moved(due: datetime | None) -> datetime | None:
            if not due or start == self.start:
                return due
            length = clock.between(self.start, due)
            if length and clock.add(self.start, length) == due:
                return clock.add(start, length)
            # The calendar has lost the hours that gave this time.
            return due + (start - self.start)

        rules_deadline = self.deadline
        # Release 0.1.0 did not remember it. Then the deadline that gave the outcome stays.
        if self.own_deadline and (self.overridden_deadline or not rule.steps[DEADLINE].length):
            rules_deadline = self.overridden_deadline
        self.goal, rules_deadline = moved(self.goal), moved(rules_deadline)
        self.start, self.own_deadline = start, own_deadline
        self.deadline = own_deadline or rules_deadline
        self.overridden_deadline = rules_deadline if own_deadline else None
        self._plan_late(rule)

    def fire(self, rule: Rule, acting: bool = True, event: Pending | None = None) -> Fired:
        """Fires one of its pending events, by default the first."""
        due, type = event or self.pending[0]
        step, number = rule.steps[type], self.next_number(type)
        # An own deadline may come before the goal, which must not then take the work back.
        reassign = step.reassign if acting and not (type == GOAL and self.deadline_fired) else ""
        if reassign:
            self.assignee, self.escalated = reassign, True
        self.urgency = min(self.urgency + step.urgency, TOP_URGENCY)
        self.goal_fired |= type == GOAL
        if type != GOAL:
            self.fired_until = due
        if type == DEADLINE:
            self.former_deadlines += self.deadline_fired
            self.former_lates += self.lates_fired
            self.deadline_fired, self.lates_fired = True, 0
        if type == LATE:
            self.lates_fired += 1
            self.next_late = self._late_after(due, rule)
        self.forget_failures()
        return Fired(self.id, type, number, due, self.urgency, reassign, acting)

    def next_number(self, type: str) -> int:
        """Numbers go on through a renewed deadline, so that no two events share one."""
        if type == LATE:
            return self.former_lates + self.lates_fired + 1
        return self.former_deadlines + self.deadline_fired + 1 if type == DEADLINE else 1

    def due_by(self, now: datetime) -> list[Pending]:
        """Gives the pending events whose time has passed, and which no running pause will move."""
        stopped = min(now, self.paused or now)
        return [
            (due, type)
            for due, type in self.pending
            if due <= (now if type == DEADLINE and self.own_deadline else stopped)
        ]

    def overdue(self, rule: Rule, now: datetime) -> dict[str, int]:
        """Counts by type the events that are due by now, without firing them."""
        counts = {type: 1 for _, type in self.due_by(now)}
        if LATE in counts and self.next_late and (every := rule.steps[LATE].length):
            more = self.clock(rule).between(self.next_late, min(now, self.paused or now)) // every
            if rule.late_times:
                more = min(more, max(rule.late_times - self._lates_since_deadline - 1, 0))
            counts[LATE] += more
        return counts

    def resolve(self, rule: Rule, at: datetime) -> None:
        if self.paused:
            self.resume(rule, max(at, self.paused))
        if not self.resolved:
            self._remember_rules_deadline(rule)
        self.resolved = at
        self.forget_failures()

    def reopen(self, rule: Rule, at: datetime) -> None:
        """The time for which it was resolved counts as a pause."""
        assert self.resolved
        self.paused = max([min(self.resolved, at), *self.pauses[-1:]])
        self.resolved = self.overridden_deadline = None
        self.resume(rule, max(at, self.paused))

    def begin_try(self, now: datetime) -> None:
        self.tries, self.retry_at = self.tries + 1, now + RESERVED

    @property
    def keeps_dying(self) -> bool:
        """One try that never ended is put down to a restart. Any more are the action's doing."""
        return self.tries > self.failures + 1

    def fail(self, error: str, now: datetime) -> None:
        self.retry_at = now + FIRST_BACK_OFF * 2**self.failures
        self.failures, self.error = self.failures + 1, error

    def forget_failures(self) -> None:
        self.tries, self.failures, self.error, self.retry_at = 0, 0, "", None

    def resume(self, rule: Rule, at: datetime) -> None:
        """Shifts its own times and does not plan anew, for the rule may have changed since."""
        assert self.paused
        since, until = max(self.paused, self.start), max(at, self.start)
        plain, awaited_deadline = rule.clock, self.awaits_deadline

        def shifted(due: datetime | None, anchor: datetime | None = None) -> datetime | None:
            counted_from = max(since, anchor or since)
            if not due or due <= counted_from or until <= counted_from:
                return due
            return plain.add(until, plain.between(counted_from, due))

        self.goal = shifted(self.goal)
        self.deadline = self.own_deadline or shifted(self.deadline)
        self.next_late = shifted(self.next_late, self.own_deadline)
        self.pauses, self.paused = [*self.pauses, self.paused, at], None
        if self.awaits_deadline and not awaited_deadline:
            self._plan_late(rule)

    def _time_of(self, type: str, rule: Rule) -> datetime | None:
        length = rule.steps[type].length
        return self.clock(rule).add(self.start, length) if length else None

    def _remember_rules_deadline(self, rule: Rule) -> None:
        self.overridden_deadline = self._time_of(DEADLINE, rule) if self.own_deadline else None

    def _plan_late(self, rule: Rule) -> None:
        """Counts from the deadline, and skips the times up to the last event that has fired."""
        passed, every = self._lates_since_deadline, rule.steps[LATE].length
        if self.deadline and self.fired_until and every:
            passed = max(passed, self.clock(rule).between(self.deadline, self.fired_until) // every)
        self.next_late = self._late_after(self.deadline, rule, passed + 1)

    def _late_after(self, moment: datetime | None, rule: Rule, count: int = 1) -> datetime | None:
        every, times = rule.steps[LATE].length, rule.late_times
        if not (moment and every) or (times and self._lates_since_deadline >= times):
            return None
        return self.clock(rule).add(moment, every * count)


def outcome(resolved: datetime | None, deadline: datetime | None) -> str:
    return "open" if not resolved else "late" if deadline and resolved > deadline else "on_time"
