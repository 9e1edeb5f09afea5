"""An assignment's times and escalations, as arithmetic. The agent, imports and users share it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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

    @property
    def pending(self) -> list[tuple[datetime, str]]:
        """The next event of each type, in the order in which they fire."""
        if self.resolved:
            return []
        times = [
            None if self.goal_fired else self.goal,
            None if self.deadline_fired else self.deadline,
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
        clock, goal, deadline = self.clock(rule), rule.steps[GOAL], rule.steps[DEADLINE]
        self.goal = clock.add(self.start, goal.length) if goal.length else None
        self.deadline = self.own_deadline or (
            clock.add(self.start, deadline.length) if deadline.length else None
        )
        self.next_late = self._late_after(self.deadline, rule, self.lates_fired + 1)

    def plan_again(self, rule: Rule, now: datetime) -> None:
        before = self.deadline
        self.plan(rule)
        self._renew_deadline(before, rule, now)

    def rule_as_it_was(self, rule: Rule) -> Rule:
        """Gives the rule with the lengths that this assignment was given, whatever they are now."""
        clock, steps = self.clock(rule), dict(rule.steps)
        times = {GOAL: self.goal} | ({} if self.own_deadline else {DEADLINE: self.deadline})
        for type, due in times.items():
            length = (clock.between(self.start, due) or steps[type].length) if due else None
            steps[type] = replace(steps[type], length=length)
        return replace(rule, steps=steps)

    def fire(self, rule: Rule, acting: bool = True) -> Fired:
        due, type = self.pending[0]
        step, number = rule.steps[type], self.next_number(type)
        # An own deadline may come before the goal, which must not then take the work back.
        reassign = step.reassign if acting and not (type == GOAL and self.deadline_fired) else ""
        if reassign:
            self.assignee, self.escalated = reassign, True
        self.urgency = min(self.urgency + step.urgency, TOP_URGENCY)
        self.goal_fired |= type == GOAL
        self.deadline_fired |= type == DEADLINE
        if type == LATE:
            self.lates_fired += 1
            self.next_late = self._late_after(due, rule)
        self.forget_failures()
        return Fired(self.id, type, number, due, self.urgency, reassign, acting)

    def next_number(self, type: str) -> int:
        """Numbers go on through a renewed deadline, so that no two events share one."""
        if type == LATE:
            return self.former_lates + self.lates_fired + 1
        return self.former_deadlines + 1 if type == DEADLINE else 1

    def is_due(self, now: datetime) -> bool:
        return not self.paused and any(due <= now for due, _ in self.pending)

    def overdue(self, rule: Rule, now: datetime) -> dict[str, int]:
        """Counts by type the events that would fire by now, without firing them."""
        counts = {} if self.paused else {type: 1 for due, type in self.pending if due <= now}
        if LATE in counts and self.next_late and (every := rule.steps[LATE].length):
            more = self.clock(rule).between(self.next_late, now) // every
            if rule.late_times:
                more = min(more, max(rule.late_times - self.lates_fired - 1, 0))
            counts[LATE] += more
        return counts

    def resume(self, rule: Rule, at: datetime, now: datetime | None = None) -> None:
        """Takes `now` where the pause ended earlier."""
        before = self.deadline
        self._end_pause(rule, at)
        self._renew_deadline(before, rule, now or at)

    def resolve(self, rule: Rule, at: datetime) -> None:
        if self.paused:
            self._end_pause(rule, max(at, self.paused))
        self.resolved = at
        self.forget_failures()

    def reopen(self, rule: Rule, at: datetime) -> None:
        """The time for which it was resolved counts as a pause. No event fires again."""
        assert self.resolved
        self.paused = max([min(self.resolved, at), *self.pauses[-1:]])
        self.resolved = None
        self._end_pause(rule, max(at, self.paused))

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

    def _end_pause(self, rule: Rule, at: datetime) -> None:
        """Shifts its own times and does not plan anew, for the rule may have changed since."""
        assert self.paused
        since, until = max(self.paused, self.start), max(at, self.start)
        plain = rule.clock

        def shifted(due: datetime | None, anchor: datetime | None = None) -> datetime | None:
            counted_from = max(since, anchor or since)
            if not due or due <= counted_from or until <= counted_from:
                return due
            return plain.add(until, plain.between(counted_from, due))

        self.goal = shifted(self.goal)
        self.deadline = self.own_deadline or shifted(self.deadline)
        self.next_late = shifted(self.next_late, self.own_deadline)
        self.pauses, self.paused = [*self.pauses, self.paused, at], None

    def _renew_deadline(self, before: datetime | None, rule: Rule, now: datetime) -> None:
        """A deadline that has fired and has moved into the future is a new promise.

        It fires when it passes, and the late events count from it anew.
        """
        moved_ahead = self.deadline and self.deadline > max(before or now, now)
        if self.deadline_fired and moved_ahead and not self.resolved:
            self.former_deadlines += 1
            self.former_lates += self.lates_fired
            self.deadline_fired, self.lates_fired = False, 0
            self.next_late = self._late_after(self.deadline, rule)

    def _late_after(self, moment: datetime | None, rule: Rule, count: int = 1) -> datetime | None:
        every = rule.steps[LATE].length
        if not (moment and every) or (rule.late_times and self.lates_fired >= rule.late_times):
            return None
        return self.clock(rule).add(moment, every * count)


def outcome(resolved: datetime | None, deadline: datetime | None) -> str:
    return "open" if not resolved else "late" if deadline and resolved > deadline else "on_time"
