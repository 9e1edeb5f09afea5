"""Tries a statement with no keys, and rolls it back. Whatever it then changes was not selected."""

import re
from collections.abc import Mapping
from typing import Any

import psycopg

from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.engine.db.errors import may_come_from_a_row, was_raised
from splitter.sources.connections import Connection
from splitter.sources.sql.changes import changes_of, has_stray_or
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.plans import nodes
from splitter.sources.sql.text import Sql
from splitter.sources.statements import raised, routines

ADVICE = "Look for a stray OR: with no keys in :ids, a statement must change nothing."
INTEGRITY = ("23", "44")
# The rows that this session has changed in each table. A partition goes by its parent's name.
WRITTEN = """
    SELECT root.relname, sum(n_tup_ins + n_tup_upd + n_tup_del)::bigint
    FROM pg_stat_xact_user_tables JOIN pg_class root
         ON root.oid = coalesce(pg_partition_root(relid), relid)
    WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 GROUP BY 1
"""
# The tables that this transaction writes to, and on which a statement-level trigger fires.
TRIGGERED = """
    SELECT relname FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
    WHERE tgtype & 1 = 0 AND tgrelid IN (
        SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock')
"""


def refuse_stray_or(statement: Sql) -> None:
    """Finds also the OR that matches no row yet, which a trial cannot."""
    if has_stray_or(statement):
        raise Refusal(
            "The statement has a stray OR: one side of it does not use :ids, so every chunk would "
            "change the rows on that side. Write it as: id = ANY(:ids) AND (… OR …)."
        )


def require_no_change(
    connection: Connection, statement: Sql, values: Mapping[str, Any], key_type: KeyType
) -> None:
    """Works in a savepoint of the caller's transaction."""
    refuse_stray_or(statement)
    _require_whole_key(statement, key_type)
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


def _require_whole_key(statement: Sql, key_type: KeyType) -> None:
    for change in changes_of(statement):
        for columns in change.keys:
            if len(columns) != len(key_type.types):
                raise Refusal(
                    f"The selection gives {counted(len(key_type.types), 'column')}, and the "
                    f"statement compares {len(columns)} with :ids. Select only the key. A key of "
                    "several columns is compared as: (a, b) = ANY(:ids)."
                )


def _changed_directly(connection: Connection, query: str, values: list[Any]) -> dict[str, int]:
    """Counts the changed rows by table.

    The plan has a node for the statement and each WITH query, and none for a trigger's work.
    """
    explain = f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}"
    ((plans,),) = psycopg.RawCursor(connection).execute(explain, values)
    changed: dict[str, int] = {}
    for plan in plans:
        for node in nodes(plan["Plan"]) if isinstance(plan, dict) else []:
            if node["Node Type"] == "ModifyTable":
                table = node["Relation Name"]
                changed[table] = changed.get(table, 0) + round(_rows_changed(node))
    return changed


def _rows_changed(node: dict[str, Any]) -> float:
    if node["Operation"] == "Merge":
        return sum(node.get(f"Tuples {how}", 0) for how in ("Inserted", "Updated", "Deleted"))
    if node.get("Conflict Resolution") == "NOTHING":
        return node["Tuples Inserted"]
    fed = (child for child in node["Plans"] if child["Parent Relationship"] == "Outer")
    rows = sum(child["Actual Rows"] * child["Actual Loops"] for child in fed)
    return rows - node.get("Rows Removed by Conflict Filter", 0)


def _changed_by_a_routine(connection: Connection, query: str, values: list[Any]) -> dict[str, int]:
    """Counts the rows that a routine changes, by table.

    A routine has no plan to read, so PostgreSQL's statistics of the transaction must tell.
    """
    before: dict[str, int] = dict(connection.execute(WRITTEN).fetchall())
    psycopg.RawCursor(connection).execute(query, values)
    changed = {name: rows - before.get(name, 0) for name, rows in connection.execute(WRITTEN)}
    if not (triggered := {name for (name,) in connection.execute(TRIGGERED)}):
        return changed
    # They do not say who wrote. So a table counts only if the routine itself has to do with it.
    code = routines.code_of(connection, re.findall(r"\w+", f"{query} {query.lower()}"))
    named = set(re.findall(r"\w+", " ".join(code.values()).lower()))
    return {
        name: rows for name, rows in changed.items() if name in triggered or name.lower() in named
    }
