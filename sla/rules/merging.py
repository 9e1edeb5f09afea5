"""What a file's row does to an assignment."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sla.rules.case import Case, Rule


class Row(NamedTuple):
    key: str
    level: int
    start: datetime
    assignee: str
    deadline: datetime | None
    resolved: datetime | None
    is_rules_deadline: bool
    """The row is from an export, and its deadline is the one that the rule gave then."""

    @property
    def own_deadline(self) -> datetime | None:
        return None if self.is_rules_deadline else self.deadline


@dataclass
class Tally:
    created: int = 0
    updated: int = 0
    reopened: int = 0
    escalated: int = 0
    """Assignments whose assignee the file would have taken back."""
    kept_level: int = 0
    """Resolved assignments that the file would have moved to another service level."""
    stale: int = 0
    """Assignments that the file resolves at a time before a person reopened them."""
    unpinned: int = 0
    """Assignments to which an export of release 0.1.0 gives another deadline than the rule."""


def new_case(id: int, row: Row, rule: Rule) -> Case:
    case = Case(id, row.key, row.level, row.start, row.assignee, row.assignee)
    case.resolved = case.given_resolved = row.resolved
    # One that is resolved keeps the deadline, and so the outcome, that it was exported with.
    case.own_deadline = row.deadline if row.resolved else row.own_deadline
    case.plan(rule)
    case.own_deadline = row.own_deadline
    return case


@dataclass
class Merger:
    """Applies only what the file says anew, so that the same file again undoes nobody's work."""

    rules: dict[int, Rule]
    now: datetime
    columns: set[str]
    """The fields that the file has."""
    tally: Tally
    is_old_export: bool = False
    """It is from release 0.1.0, and does not say which of its deadlines are the rule's."""

    def merge(self, case: Case, row: Row) -> None:
        if "assignee" in self.columns and row.assignee != case.given_assignee:
            self._reassign(case, row.assignee)
        resolved_anew = "resolved" in self.columns and row.resolved != case.given_resolved
        if resolved_anew and row.resolved and case.reopened and row.resolved <= case.reopened:
            resolved_anew = False
            self.tally.stale += 1
        if resolved_anew and case.resolved and not row.resolved:
            case.reopen(self.rules[case.service_level_id], self.now)
            self.tally.reopened += 1
        self._retime(case, row)
        if resolved_anew:
            case.given_resolved = row.resolved
            if row.resolved:
                case.resolve(self.rules[case.service_level_id], row.resolved)

    def _reassign(self, case: Case, assignee: str) -> None:
        case.given_assignee = assignee
        if not case.escalated:
            case.assignee = assignee
        elif assignee != case.assignee:
            self.tally.escalated += 1

    def _retime(self, case: Case, row: Row) -> None:
        level, deadline = row.level, row.own_deadline
        if case.resolved and level != case.service_level_id:
            level = case.service_level_id
            self.tally.kept_level += 1
        if self.is_old_export and deadline and not case.own_deadline:
            self.tally.unpinned += deadline != case.deadline
            deadline = None
        # A file that repeats the deadline that we worked out does not make it an own one.
        as_it_is = (level, row.start, deadline) == (
            case.service_level_id,
            case.start,
            case.deadline,
        )
        if as_it_is or "deadline" not in self.columns:
            deadline = case.own_deadline
        timing = (level, row.start, deadline)
        if timing == (case.service_level_id, case.start, case.own_deadline):
            return
        if case.resolved:
            case.correct(self.rules[level], row.start, deadline)
        else:
            case.service_level_id, case.start, case.own_deadline = timing
            case.plan(self.rules[level])
