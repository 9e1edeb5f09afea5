"""What a rehearsal reads from the source's planner and catalog."""

import re
from typing import Any

import psycopg

from console.kit.refusal import some
from splitter.sources.connections import Connection
from splitter.sources.schema.effects import Effect
from splitter.sources.sql.plans import nodes

Query = tuple[str, list[Any]]

EVENTS = {"INSERT": 4, "DELETE": 8, "UPDATE": 16, "MERGE": 4 | 8 | 16}
# A partition has copies of its table's triggers. One for an UPDATE OF some columns needs those,
# or a generated one, which may depend on them. The second column says whether it is sure to fire.
TRIGGERS = """
    SELECT DISTINCT tgname, tgqual IS NULL AND (is_for_all OR is_set IS TRUE)
    FROM pg_trigger, LATERAL (
        SELECT NOT %(is_update)s OR cardinality(tgattr) = 0, bool_or(attname = ANY(%(columns)s)),
               bool_or(attgenerated <> '')
        FROM pg_attribute WHERE attrelid = tgrelid AND attnum = ANY(tgattr)
    ) AS columns (is_for_all, is_set, is_generated)
    WHERE tgrelid = ANY(%(tables)s::oid[]) AND NOT tgisinternal AND tgtype & %(events)s <> 0
      AND (tgtype & 1 = 1 OR tgrelid = %(table)s) AND (is_for_all OR is_set OR is_generated)
      AND tgenabled IN ('A', CASE current_setting('session_replication_role')
                             WHEN 'replica' THEN 'R' ELSE 'O' END)
    ORDER BY 1
"""


def plan(connection: Connection, query: Query | None) -> str:
    if query is None:
        return "PostgreSQL shows no plan for a procedure, or for a component's own code."
    lines = psycopg.RawCursor(connection).execute(f"EXPLAIN {query[0]}", query[1])
    return "\n".join(re.sub(r"'\{.{40,}?\}'", "'{…}'", line)[:500] for (line,) in lines)


def scans(connection: Connection, query: Query | None, chunks: int) -> list[str]:
    """Warns of each table that a chunk reads whole, and of which no index could find the rows.

    Where one could, the planner has found that reading all of a small table is faster.
    """
    if query is None or chunks < 2 or not (scanned := _read_whole(connection, query)):
        return []
    with connection.transaction(force_rollback=True):
        connection.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off")
        connection.execute("SET LOCAL enable_mergejoin = off")
        scanned &= _read_whole(connection, query)
    if not scanned:
        return []
    return [
        f"Each of the {chunks:,} chunks would read all of {some(sorted(scanned))}, because no "
        "index serves the condition as it is written. Compare an indexed column by itself, or add "
        "an index."
    ]


def triggers(connection: Connection, effects: list[Effect]) -> list[str]:
    found = []
    for each in effects:
        values = {
            "table": each.table.oid,
            "tables": each.table.partitions,
            "events": EVENTS[each.verb],
            "is_update": each.verb == "UPDATE",
            "columns": list(each.columns),
        }
        for name, is_sure in connection.execute(TRIGGERS, values):
            found.append(f"{name} on {each.table}{'' if is_sure else ' (where it applies)'}")
    return list(dict.fromkeys(found))


def _read_whole(connection: Connection, query: Query) -> set[str]:
    explain = f"EXPLAIN (FORMAT JSON) {query[0]}"
    ((plans,),) = psycopg.RawCursor(connection).execute(explain, query[1])
    whole = ("Seq Scan", "Index Scan", "Index Only Scan")
    return {
        node["Relation Name"]
        for plan in plans
        for node in (nodes(plan["Plan"]) if isinstance(plan, dict) else [])
        if node["Node Type"] in whole and "Index Cond" not in node
    }
