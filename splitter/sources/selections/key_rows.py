"""Finds the rows that a chunk's keys stand for, so that the chunk can lock them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql

from splitter.sources.connections import Connection
from splitter.sources.sql import outline, text
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.outline import Table
from splitter.sources.sql.plans import nodes
from splitter.sources.sql.text import Sql

# to_regclass() raises for a schema that the login may not use, as one behind a view can be.
OID = """
    SELECT CASE WHEN %(schema)s = '' THEN to_regclass(quote_ident(%(name)s))::oid ELSE (
        SELECT class.oid FROM pg_class class JOIN pg_namespace space ON space.oid = relnamespace
        WHERE (nspname, relname) = (%(schema)s, %(name)s)) END
"""
COLUMN = """
    SELECT quote_ident(attname) FROM pg_attribute
    WHERE attrelid = %s AND (attnum = %s OR attname = %s)
"""
# Locking needs the right to update, and passes over the rows that a policy keeps from updates.
LOCKABLE = """
    SELECT nspname, relname, EXISTS (
        SELECT FROM pg_index WHERE indrelid = class.oid AND indisunique AND indpred IS NULL
          AND indkey[:indnkeyatts - 1] <@ ARRAY(
              SELECT attnum FROM pg_attribute
              WHERE attrelid = class.oid AND quote_ident(attname) = ANY(%(key)s)))
    FROM pg_class class JOIN pg_namespace space ON space.oid = relnamespace
    WHERE class.oid = coalesce(pg_partition_root(%(oid)s::oid), %(oid)s::oid)
      AND relkind IN ('r', 'p') AND has_schema_privilege(relnamespace, 'USAGE')
      AND has_any_column_privilege(class.oid, 'UPDATE')
      AND (%(only_updates)s OR NOT row_security_active(class.oid))
"""
# Stands in for the keys, and is easy to find in a plan.
STAND_IN = "'loadsplitter.keys'"
PLAN = f"""
    EXPLAIN (VERBOSE, FORMAT JSON) SELECT key FROM ({{query}}\n) AS selected (key)
    WHERE key = ANY(current_setting({STAND_IN}, true)::{{key_type}}[])
"""


@dataclass(frozen=True)
class KeyRows:
    """The rows of a table for which an expression gives one of the keys."""

    schema: str
    table: str
    key: tuple[str, ...]
    """As SQL. Mostly it is the names of columns."""
    is_unique: bool

    def lock(self, mode: str) -> Sql:
        table = sql.Identifier(self.schema, self.table).as_string()
        rows = f"SELECT FROM {table} WHERE ({', '.join(self.key)}) = ANY(:ids) {mode}"
        return Sql.read(f"SELECT count(*) FROM ({rows}) AS locked")


def oid_of(connection: Connection, table: Table) -> int | None:
    ((oid,),) = connection.execute(OID, {"schema": table.schema, "name": table.name})
    return oid


@dataclass
class Finder:
    """It finds only rows that the login can lock."""

    connection: Connection
    only_updates: bool

    def by_columns(self, table: Table, columns: Sequence[str]) -> Iterator[KeyRows]:
        return self._by_columns(oid_of(self.connection, table), [(0, name) for name in columns])

    def behind(self, question: Sql, values: Mapping[str, Any], key_type: KeyType) -> list[KeyRows]:
        """Finds the rows that a selection reads its keys from."""
        query, bound = question.bind(values)
        cursor = psycopg.RawCursor(self.connection)
        # PostgreSQL names a plain column's table in the description of a result.
        probe = f"SELECT * FROM ({query}\n) AS selected LIMIT ${len(bound) + 1}"
        result = cursor.execute(probe, [*bound, 0]).pgresult
        assert result
        places = range(result.nfields)
        found: list[KeyRows] = []
        if len({result.ftable(place) for place in places}) == 1:
            columns = [(result.ftablecol(place), "") for place in places]
            found += self._by_columns(result.ftable(0), columns)
        if found or key_type.is_nested:
            return found
        # Behind a view, a cast or a UNION, the plan shows where the keys are compared.
        self.connection.execute("SET LOCAL enable_partition_pruning = off")
        ((plans,),) = cursor.execute(PLAN.format(query=query, key_type=key_type), bound)
        for scan in nodes(plans[0]["Plan"]):
            if "Relation Name" in scan:
                for key in _compared_with_the_keys(scan):
                    table = Table(scan["Relation Name"], scan["Schema"])
                    found += self._lockable(oid_of(self.connection, table), [key])
        return found

    def _by_columns(self, oid: int | None, columns: list[tuple[int, str]]) -> Iterator[KeyRows]:
        """Each column is given by its number or by its name."""
        key = [
            name for each in columns for (name,) in self.connection.execute(COLUMN, [oid, *each])
        ]
        if len(key) == len(columns):
            yield from self._lockable(oid, key)

    def _lockable(self, oid: int | None, key: list[str]) -> Iterator[KeyRows]:
        values = {"oid": oid, "key": key, "only_updates": self.only_updates}
        for schema, table, is_unique in self.connection.execute(LOCKABLE, values):
            yield KeyRows(schema, table, tuple(key), is_unique)


def _compared_with_the_keys(scan: dict[str, Any]) -> Iterator[str]:
    """Yields each `expression` in the scan's `(expression = ANY (keys))`, without its
    table's name.
    """
    for condition in filter(None, map(scan.get, ["Index Cond", "Recheck Cond", "Filter"])):
        tokens = list(text.tokens_of(condition))
        for part in outline.everything(outline.outline(Sql(tokens))):
            if not (part.inner and [each.text for each in part.inner[-3:]] == ["=", "ANY", "("]):
                continue
            *expression, sign, _, keys = part.inner
            if not any(each.text == STAND_IN for each in outline.everything([keys])):
                continue
            within = list(outline.everything(expression))
            if any(
                each.text.startswith("$") or each.word in ("SUBPLAN", "INITPLAN") for each in within
            ):
                continue  # It depends on something outside this table.
            aliases = [
                each for each in within if tokens[each.end][1] == "." and each.name == scan["Alias"]
            ]
            dropped = {place for each in aliases for place in range(each.start, each.end + 1)}
            places = range(expression[0].start, sign.start)
            yield "".join(tokens[place][1] for place in places if place not in dropped).strip()
