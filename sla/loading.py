"""Merges a file's rows into the assignments, a batch at a time."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from datetime import datetime, tzinfo

from console.kit import sql
from console.kit.batches import batched
from console.kit.refusal import Refusal
from sla import store
from sla.rules.case import Case, Fired
from splitter.imports.file_rows import FileRows

BATCH = 5000
MOST_RECORDED = 5_000_000
TIMES = ["start", "deadline", "resolved"]

# Spares the rows that say nothing new, which are most of a file that comes again.
DIFFERENT = """
    SELECT r.id, r.level_id, r.start_at, r.assignee, r.deadline_at, r.resolved_at, a.id
    FROM import_rows r LEFT JOIN sla_assignment a ON a.key = r.id
    WHERE a.id IS NULL OR (a.service_level_id, a.start) <> (r.level_id, r.start_at)
       OR %(assignee)s AND coalesce(r.assignee, '') NOT IN (a.assignee, a.given_assignee)
       OR %(deadline)s AND r.deadline_at IS DISTINCT FROM a.own_deadline
       OR r.resolved_at IS NOT NULL AND r.resolved_at IS DISTINCT FROM a.resolved
    ORDER BY a.id, r.line
"""


def add_columns(zone: tzinfo) -> None:
    moments = ", ".join(f"{name}_at = {sql.moment(name, '%(zone)s')}" for name in TIMES)
    columns = ", ".join(f"ADD {name}_at timestamptz" for name in TIMES)
    sql.execute(f"ALTER TABLE import_rows ADD level_id bigint, {columns}")
    sql.execute(
        f"""UPDATE import_rows r SET {moments}, level_id = (
                SELECT id FROM sla_servicelevel WHERE lower(name) = lower(r.service_level)
                ORDER BY name = r.service_level DESC LIMIT 1)""",
        {"zone": str(zone)},
    )
    # Begun at ten and resolved that day is no error.
    sql.execute(
        """UPDATE import_rows SET resolved_at = start_at WHERE length(resolved) = 10
           AND resolved_at < start_at AND start_at < resolved_at + interval '1 day'"""
    )
    sql.execute("ANALYZE import_rows")


@dataclass
class Tally:
    created: int = 0
    updated: int = 0
    overdue: int = 0
    """Events of the assignments that the file adds or changes."""
    behind: int = 0
    """Assignments that have such events."""
    escalated: int = 0
    """Assignments whose assignee the file would have taken back."""


class Merge:
    def __init__(self, rows: FileRows) -> None:
        self.has = {name: rows.has(name) for name in ("assignee", "deadline")}
        self.rules, self.now, self.tally = store.rules(), store.now(), Tally()

    def count(self) -> Tally:
        for _ in self._batches(lock=False):
            pass
        return self.tally

    def save(self, record_overdue: bool) -> Tally:
        for new, changed in self._batches(lock=True):
            if record_overdue and self.tally.overdue > MOST_RECORDED:
                raise Refusal(
                    f"More than {MOST_RECORDED:,} events are overdue, too many to record. Limit "
                    "how often the late event repeats, or import fewer assignments at a time."
                )
            store.insert(new)
            sql.execute(
                """INSERT INTO sla_note (assignment_id, text, author)
                   SELECT unnest(%s::bigint[]), 'Changed', 'an import'""",
                [[case.id for case in changed]],
            )
            behind = [case for case in new if record_overdue and self._is_due(case)]
            events = self._overdue_events(behind + changed if record_overdue else [])
            for some in batched(events, BATCH):
                store.record(some)
            store.update(behind + changed)
        return self.tally

    def _batches(self, lock: bool) -> Iterator[tuple[list[Case], list[Case]]]:
        for rows in sql.batches(DIFFERENT, self.has, BATCH):
            ids = [row[-1] for row in rows if row[-1]]
            stored = {case.id: case for case in (store.lock if lock else store.read)(ids)}
            new: list[Case] = []
            changed: list[Case] = []
            for key, level, start, assignee, deadline, resolved, id in rows:
                before = stored.get(id)
                case = copy(before) if before else Case(0, key, level, start)
                self._merge(case, level, start, assignee or "", deadline, resolved)
                if case != before:
                    (changed if before else new).append(case)
                    overdue = case.overdue(self.rules[level], self.now)
                    self.tally.overdue += overdue
                    if overdue:
                        self.tally.behind += 1
            self.tally.created += len(new)
            self.tally.updated += len(changed)
            yield new, changed

    def _merge(
        self,
        case: Case,
        level: int,
        start: datetime,
        assignee: str,
        deadline: datetime | None,
        resolved: datetime | None,
    ) -> None:
        rule = self.rules[level]
        # The same file again must not take back what a person has done since, either.
        if self.has["assignee"] and assignee not in (case.assignee, case.given_assignee):
            if case.escalated:
                self.tally.escalated += 1
            else:
                case.assignee = case.given_assignee = assignee
        # An export gives the rule's deadline in the same column. It does not become an own one.
        as_it_is = (level, start, deadline) == (case.service_level_id, case.start, case.deadline)
        if as_it_is or not self.has["deadline"]:
            deadline = case.own_deadline
        timing = (level, start, deadline)
        if not case.id or timing != (case.service_level_id, case.start, case.own_deadline):
            case.service_level_id, case.start, case.own_deadline = timing
            case.plan(rule)
        if resolved:
            case.resolve(rule, resolved)

    def _is_due(self, case: Case) -> bool:
        return not case.paused and any(due <= self.now for due, _ in case.pending)

    def _overdue_events(self, cases: list[Case]) -> Iterator[Fired]:
        for case in cases:
            while self._is_due(case):
                yield case.fire(self.rules[case.service_level_id], acting=False)
