"""Runs hand-written SQL on Django's connection."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import psycopg
from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.sql import Identifier, Literal

Parameters = Sequence[Any] | Mapping[str, Any] | None
# Behind a subquery, the planner does not estimate each id, which takes as long as fetching it.
ANY_ID = "ANY((SELECT %s::bigint[])::bigint[])"
TIMESTAMPTZ = psycopg.adapters.types["timestamptz"].oid
TIME_LOADER = psycopg.adapters.get_loader(TIMESTAMPTZ, psycopg.pq.Format.TEXT)


def execute(statement: str, parameters: Parameters = None) -> int:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.rowcount


def fetch(statement: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        # Django's own reader of times is written in Python, and takes ten times as long.
        cursor.adapters.register_loader(TIMESTAMPTZ, TIME_LOADER)
        cursor.execute(statement, parameters)
        return cursor.fetchall()


def batches(
    query: str, parameters: Parameters = None, size: int = 5000
) -> Iterator[list[tuple[Any, ...]]]:
    """Fetches a result in batches, so that it need not fit in memory."""
    with connection.chunked_cursor() as cursor:
        cursor.execute(query, parameters)
        while rows := cursor.fetchmany(size):
            yield rows


def plan_cursors_whole(connection: BaseDatabaseWrapper, **signal: object) -> None:
    """Tells a new connection that its cursors are read to their ends.

    PostgreSQL otherwise plans for the first rows, and may compare each row of a join with each.
    """
    connection.connection.execute("SET cursor_tuple_fraction = 1")


def array(values: Iterable[object]) -> str:
    """Writes an array of numbers or dates. The driver takes several times as long over a list."""
    return "{" + ",".join(map(str, values)) + "}"


def moment(text: str, zone: str) -> str:
    """Writes SQL for a stored date.

    A day begins at midnight in the zone, and a time has its offset.
    """
    return f"""CASE WHEN length({text}) = 10 THEN ({text})::timestamp AT TIME ZONE {zone}
               ELSE ({text})::timestamptz END"""


def lock(name: str, shared: bool = False) -> None:
    """Waits for, then holds until the transaction ends, a lock that no row stands for."""
    if shared:
        execute("SELECT pg_advisory_xact_lock_shared(hashtextextended(%s, 0))", [name])
    else:
        execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


def identifier(name: str) -> str:
    """Quotes the name of a table or column for hand-written SQL."""
    return Identifier(name).as_string()


def literal(value: object) -> str:
    """Quotes a value for hand-written SQL that takes no parameters."""
    return Literal(value).as_string()


def storable(text: str, longest: int = 4000) -> str:
    """Makes any text one that PostgreSQL takes, so that an error can always be recorded."""
    return text[:longest].replace("\0", "").encode(errors="replace").decode()


def copy(target: str, lines: Iterable[str]) -> None:
    """Inserts CSV lines, each with its line end, into `table (columns)`."""
    if text := "".join(lines):
        statement = f"COPY {target} FROM STDIN (FORMAT csv)"
        with connection.wrap_database_errors, connection.cursor() as cursor:  # noqa: SIM117
            with cursor.copy(statement) as stream:
                stream.write(text)


def csv_line(values: Iterable[object]) -> str:
    """Writes a line for `copy`. A tuple of numbers becomes an array, and only None becomes NULL."""
    return ",".join(map(_csv_field, values))


def _csv_field(value: object) -> str:
    if isinstance(value, tuple):
        value = array(value)
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    return "" if value is None else str(value)
