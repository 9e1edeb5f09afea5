"""Reads and writes assignments in sets, with one statement whatever their number."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from datetime import date, datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

from django.db import connection

from console.kit import sql
from sla.models import Calendar, ServiceLevel
from sla.rules.case import Case, Fired, Rule

NAMES = [each.name for each in fields(Case)]
COLUMNS = ", ".join(f"a.{name}" for name in NAMES)
CHANGED_BY_EVENTS = [
    *("assignee", "escalated", "urgency", "next_late"),
    *("goal_fired", "deadline_fired", "lates_fired"),
    *("fired_until", "former_deadlines", "former_lates"),
    *("tries", "failures", "error", "retry_at"),
]
DERIVED = ["wake_at", "next_type"]


def now() -> datetime:
    """Reads the database's clock, which decides what is due."""
    return sql.fetch("SELECT statement_timestamp()")[0][0]


def rules(ids: Collection[int] | None = None) -> dict[int, Rule]:
    """Reads service levels. They are always read afresh, but parsed only once for each content."""
    found = sql.fetch(
        """SELECT level.id, row_to_json(level)::text, row_to_json(calendar)::text
           FROM sla_servicelevel level LEFT JOIN sla_calendar calendar ON calendar.id = calendar_id
           WHERE %s OR level.id = ANY(%s::bigint[])""",
        [ids is None, list(ids or ())],
    )
    return {id: _rule(level, calendar) for id, level, calendar in found}


@lru_cache(maxsize=1000)
def _rule(level_json: str, calendar_json: str | None) -> Rule:
    level = ServiceLevel(**json.loads(level_json))
    if calendar_json:
        level.calendar = calendar = Calendar(**json.loads(calendar_json))
        calendar.holidays = [date.fromisoformat(str(day)) for day in calendar.holidays]
    return level.rule


def hold_levels() -> set[int]:
    """Keeps the service levels from being deleted until this transaction ends, and gives their ids.

    Whoever gives an assignment its service level calls this. A trigger refuses to delete one that
    is in use, and the two stand in for a foreign key.
    """
    return {id for (id,) in sql.fetch("SELECT id FROM sla_servicelevel ORDER BY id FOR KEY SHARE")}


def select(clauses: str, parameters: sql.Parameters = None) -> list[Case]:
    found = sql.fetch(f"SELECT {COLUMNS} FROM sla_assignment a {clauses}", parameters)
    return [Case(*row) for row in found]


def read(ids: Iterable[int]) -> list[Case]:
    return select("WHERE id = ANY(%s::bigint[])", [list(ids)])


def lock(ids: Iterable[int]) -> list[Case]:
    return select("WHERE id = ANY(%s::bigint[]) ORDER BY id FOR NO KEY UPDATE", [list(ids)])


def new_ids(count: int) -> list[int]:
    return sql.fetch(
        """SELECT ARRAY(SELECT nextval(sequence) FROM generate_series(1, %s))
           FROM CAST(pg_get_serial_sequence('sla_assignment', 'id') AS regclass) AS sequence""",
        [count],
    )[0][0]


def insert(cases: Iterable[Case]) -> None:
    """Saves new assignments, whose ids are from `new_ids`.

    PostgreSQL stores the first while the later ones are still being worked out.
    """
    columns, values = ", ".join([*NAMES, *DERIVED]), attrgetter(*NAMES)
    with connection.wrap_database_errors, connection.cursor() as cursor:
        cursor.execute(f"SELECT {columns} FROM sla_assignment LIMIT 0")
        types = [column.type_code for column in cursor.description]
        with cursor.copy(f"COPY sla_assignment ({columns}) FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(types)
            for case in cases:
                copy.write_row(values(case) + case.call)


def update(cases: Sequence[Case], names: Sequence[str] = NAMES[2:]) -> None:
    """Saves assignments that this transaction has locked."""
    changes = ", ".join(f"{name} = new.{name}" for name in [*names, *DERIVED])
    sql.execute(
        f"""UPDATE sla_assignment a SET {changes}
            FROM json_populate_recordset(NULL::sla_assignment, %s) new WHERE a.id = new.id""",
        [_as_json(cases, ["id", *names])],
    )


def record(events: Iterable[Fired]) -> None:
    columns = ", ".join(Fired._fields)
    sql.execute(
        f"""INSERT INTO sla_event ({columns})
            SELECT {columns} FROM json_populate_recordset(NULL::sla_event, %s)""",
        [_dumps([each._asdict() for each in events])],
    )


def _as_json(cases: Iterable[Case], names: Sequence[str]) -> str:
    values, keys = attrgetter(*names), [*names, *DERIVED]
    return _dumps([dict(zip(keys, values(each) + each.call, strict=True)) for each in cases])


def _dumps(rows: list[dict[str, Any]]) -> str:
    return json.dumps(rows, default=datetime.isoformat)
