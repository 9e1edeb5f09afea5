"""Tries a statement with no keys, and rolls it back. Whatever it then changes was not selected."""

from collections.abc import Iterator, Mapping
from typing import Any

import psycopg

from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.engine.errors import may_come_from_a_row, was_raised
from splitter.statement import raised
from splitter.statement.changes import changes_of, has_stray_or
from splitter.statement.sources import Connection
from splitter.statement.text import Sql

ADVICE = "Look for a stray OR: with no keys in :ids, a statement must change nothing."
INTEGRITY = ("23", "44")
# The rows that this session has changed in each table, and whether a statement-level trigger fires
# on that table. Only a table that the transaction has locked for writing is of interest.
WRITTEN = """
    SELECT relid, relname, n_tup_ins + n_tup_upd + n_tup_del,
           relid IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid()
                     AND mode = 'RowExclusiveLock')
           AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relid AND tgtype & 1 = 0)
    FROM pg_stat_xact_user_tables
"""


def refuse_stray_or(statement: Sql) -> None:
    """Finds also the OR that matches no row yet, which a trial cannot."""
    if has_stray_or(statement):
        raise Refusal(
            "The statement has a stray OR: one side of it does not use :ids, so every chunk would "
            "change the rows on that side. Put the OR in parentheses."
        )


def require_no_change(
    connection: Connection, statement: Sql, values: Mapping[str, Any], key_type: str
) -> None:
    """Works in a savepoint of the caller's transaction."""
    refuse_stray_or(statement)
    query, bound = statement.bind({**values, "ids": "{}"}, key_type)
    is_direct = bool(changes_of(statement))
    try:
        with connection.transaction(force_rollback=True):
            count = _changed_directly if is_direct else _changed_by_a_routine
            changed = count(connection, query, bound)
    except psycopg.Error as error:
        if not may_come_from_a_row(error):
            raise
        breaks_a_rule = str(error.sqlstate).startswith(INTEGRITY) and not was_raised(error)
        if not (is_direct or breaks_a_rule):
            return  # A routine may well reject an empty array.
        raise Refusal(
            f"Tried with no keys, the statement failed, so it reaches rows that are not selected: "
            f"{raised.explain(connection, error)} {ADVICE}"
        ) from error
    for table, rows in changed.items():
        if rows:
            raise Refusal(
                f"Tried with no keys and rolled back, the statement changed {counted(rows, 'row')} "
                f"of {table}. Every chunk would change them again. {ADVICE}"
            )


def _changed_directly(connection: Connection, query: str, values: list[Any]) -> dict[str, int]:
    """The plan has a node for the statement and each WITH query, and none for a trigger's work."""
    explain = f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}"
    ((plans,),) = psycopg.RawCursor(connection).execute(explain, values)
    changed: dict[str, int] = {}
    for plan in plans:
        for node in _nodes(plan["Plan"]) if isinstance(plan, dict) else []:
            if node["Node Type"] == "ModifyTable":
                table = node["Relation Name"]
                changed[table] = changed.get(table, 0) + round(_rows_changed(node))
    return changed


def _nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    for child in node.get("Plans", []):
        yield from _nodes(child)


def _rows_changed(node: dict[str, Any]) -> float:
    if node["Operation"] == "Merge":
        return sum(node.get(f"Tuples {how}", 0) for how in ("Inserted", "Updated", "Deleted"))
    if node.get("Conflict Resolution") == "NOTHING":
        return node["Tuples Inserted"]
    fed = (child for child in node["Plans"] if child["Parent Relationship"] == "Outer")
    rows = sum(child["Actual Rows"] * child["Actual Loops"] for child in fed)
    return rows - node.get("Rows Removed by Conflict Filter", 0)


def _changed_by_a_routine(connection: Connection, query: str, values: list[Any]) -> dict[str, int]:
    """A routine has no plan to read, so PostgreSQL's statistics of the transaction must tell."""
    before = {table: rows for table, _, rows, _ in connection.execute(WRITTEN)}
    psycopg.RawCursor(connection).execute(query, values)
    after = connection.execute(WRITTEN).fetchall()
    # They do not say who wrote. If a trigger has fired, only the tables that it is on can count.
    counted_tables = [each for each in after if each[3]] or after
    return {name: rows - before.get(table, 0) for table, name, rows, _ in counted_tables}
