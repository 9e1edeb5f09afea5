"""Merges a file's rows into the assignments, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import tzinfo
from typing import Any

from django.db import connection

from console.kit import sql
from sla import store
from sla.models import Assignment
from sla.overdue import Overdue
from sla.rules.case import Case
from sla.rules.merging import Merger, Row, Tally, new_case
from splitter.imports.file_rows import FileRows

BATCH = 5000
OPTIONAL = ["assignee", "deadline", "resolved"]
ONLY_EXPORTED = {"goal", "urgency", "outcome"}

# The file's rows, typed. A name that is spelt exactly wins over one in another letter case. Begun
# at ten and resolved that day is no error. OFFSET makes PostgreSQL read each time only once.
TYPED = f"""
    SELECT line, key, level, start, assignee, deadline, is_rules_deadline,
           CASE WHEN is_day AND resolved < start AND start < resolved + interval '1 day'
                THEN start ELSE resolved END AS resolved
    FROM (
        SELECT line, r.id AS key, coalesce(assignee, '') AS assignee,
               coalesce(exact.id, (SELECT min(id) FROM sla_servicelevel
                                   WHERE lower(name) = lower(service_level))) AS level,
               {sql.moment("start", "%(zone)s")} AS start,
               {sql.moment("deadline", "%(zone)s")} AS deadline,
               {sql.moment("resolved", "%(zone)s")} AS resolved,
               length(resolved) = 10 AS is_day,
               coalesce(deadline = rule_deadline, false) AS is_rules_deadline
        FROM import_rows r LEFT JOIN sla_servicelevel exact ON exact.name = service_level
        OFFSET 0) AS parsed
"""
ROW = ", ".join(f"r.{name}" for name in Row._fields)
NEW = f"""
    SELECT {ROW} FROM ({TYPED}) r WHERE NOT EXISTS (SELECT FROM sla_assignment WHERE key = r.key)
    ORDER BY r.line
"""
# Spares the rows that say nothing new, which are most of a file that comes again.
DIFFERENT = f"""
    SELECT a.id, {ROW} FROM ({TYPED}) r JOIN sla_assignment a ON a.key = r.key
    WHERE (a.service_level_id, a.start) <> (r.level, r.start)
       OR %(assignee)s AND r.assignee <> a.given_assignee
       OR %(resolved)s AND r.resolved IS DISTINCT FROM a.given_resolved
       OR %(deadline)s AND a.own_deadline IS DISTINCT FROM
          CASE WHEN NOT r.is_rules_deadline THEN r.deadline END
    ORDER BY a.id
"""


def lines_where(conditions: Sequence[str], zone: tzinfo) -> Sequence[list[int] | None]:
    """Finds the lines that meet each condition on the typed rows, in one pass over them."""
    lists = ", ".join(f"array_agg(line) FILTER (WHERE {condition})" for condition in conditions)
    return sql.fetch(f"SELECT {lists} FROM ({TYPED} OFFSET 0) r", {"zone": str(zone)})[0]


class Merge:
    def __init__(self, rows: FileRows, zone: tzinfo) -> None:
        rules, now, has = store.rules(), store.now(), {name: rows.has(name) for name in OPTIONAL}
        self.tally, self.overdue = Tally(), Overdue(rules, now)
        is_old_export = ONLY_EXPORTED.issubset(rows.all_headings) and not rows.has("rule_deadline")
        columns = {name for name in has if has[name]}
        self._merger = Merger(rules, now, columns, self.tally, is_old_export)
        self._parameters = {**has, "zone": str(zone)}

    def save(self, record_overdue: bool) -> None:
        for known in self._known():
            self._update(known, record_overdue)
        for rows in self._batches(NEW):
            cases: Iterable[Case] = self._created(store.new_ids(len(rows)), rows)
            if record_overdue:
                cases = list(cases)
                self.overdue.record(cases)
            store.insert(cases)

    def _batches(self, query: str) -> Iterator[list[Any]]:
        """Fetches in binary form, as Django's way of reading a time takes ten times as long."""
        with (
            connection.wrap_database_errors,
            connection.connection.cursor("sla_import", binary=True) as cursor,
        ):
            cursor.execute(query, self._parameters)
            while rows := cursor.fetchmany(BATCH):
                yield rows

    def _known(self) -> Iterator[dict[int, Row]]:
        """Gives the rows that differ from stored assignments, by the ids of those."""
        for rows in self._batches(DIFFERENT):
            yield {id: Row._make(cells) for id, *cells in rows}

    def _created(self, ids: Iterable[int], rows: list[Any]) -> Iterator[Case]:
        self.tally.created += len(rows)
        for id, row in zip(ids, map(Row._make, rows), strict=True):
            case = new_case(id, row, self.overdue.rules[row.level])
            if not case.resolved:
                self.overdue.count(case)
            yield case

    def _merged(self, stored: list[Case], rows: dict[int, Row]) -> list[tuple[Case, Case]]:
        """Merges into the cases, and returns those that users see change, before and after."""
        changed = []
        for case in stored:
            before = copy(case)
            self._merger.merge(case, rows[case.id])
            given = {"given_assignee": case.given_assignee, "given_resolved": case.given_resolved}
            if case != replace(before, **given):  # type: ignore[arg-type]
                self.overdue.count(case)
                changed.append((before, case))
        self.tally.updated += len(changed)
        return changed

    def _update(self, rows: dict[int, Row], record_overdue: bool) -> None:
        stored = store.lock(rows)
        untouched = [copy(case) for case in stored]
        changed = self._merged(stored, rows)
        if record_overdue:
            self.overdue.record(case for _, case in changed)
        store.update([case for case, was in zip(stored, untouched, strict=True) if case != was])
        resolved = [case.id for _, case in changed if case.resolved]
        Assignment.objects.filter(pk__in=resolved, withdrawn__isnull=False).update(withdrawn=None)
        _note(changed)


def _note(changed: list[tuple[Case, Case]]) -> None:
    reopened = [bool(before.resolved and not case.resolved) for before, case in changed]
    sql.execute(
        """INSERT INTO sla_note (assignment_id, text, author)
           SELECT id, CASE WHEN reopened THEN 'Reopened' ELSE 'Changed' END, 'an import'
           FROM unnest(%s::bigint[], %s::boolean[]) AS changed (id, reopened)""",
        [sql.array(case.id for _, case in changed), sql.array(reopened)],
    )
