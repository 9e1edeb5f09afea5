"""The old values that a run keeps on its source, so that it can be undone.

They commit with the work, as one *batch* for each statement. A batch has a row for each table, with
that table's rows as packed texts, and beside each the run's key that it belongs to. Part 0 is about
the named table, and lists the keys that have been restored. Of an update, part 0 holds what was
written, and part 1 what was there before. `columns` has two dimensions: the names, and their types.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from secrets import token_hex
from uuid import UUID

from splitter.engine.keys import Keys
from splitter.sources.connections import Connection
from splitter.sources.receipts.own_tables import KEPT, lacks
from splitter.sources.schema.catalog import Relation
from splitter.sources.tables.query import Query

OF_BATCH = "run = %s AND batch = %s"
# An undo's key is the batch, a space, and the key that the run had.
UNRESTORED = f"""
    SELECT array_agg(batch || ' ' || key ORDER BY key)::text, count(*)
    FROM {KEPT}, LATERAL (SELECT unnest(keys) EXCEPT SELECT unnest(restored)) AS rest (key)
    WHERE {OF_BATCH} AND part = 0
"""
MAY_REMOVE = f"""
    SELECT has_table_privilege(class.oid, 'DELETE') AND has_schema_privilege(space.oid, 'USAGE')
           AND current_setting('transaction_read_only') = 'off'
    FROM pg_class class JOIN pg_namespace space ON space.oid = relnamespace
    WHERE nspname || '.' || relname = '{KEPT}'
"""
REMOVE_SOME = f"""
    DELETE FROM {KEPT} WHERE run = %(run)s AND batch IN (
        SELECT batch FROM {KEPT} WHERE run = %(run)s LIMIT 10)
"""


@dataclass
class Batch:
    run: UUID
    days: int
    name: str

    @classmethod
    def new(cls, run: UUID, days: int, chunk: Keys | None) -> "Batch":
        """Given a chunk, the name says which it was, so that an undo finds it in the journal."""
        return cls(run, days, token_hex(8) + (f"-{chunk.position}-{chunk.round}" if chunk else ""))

    def keep(
        self, query: Query, part: int, table: Relation, columns: Sequence[str], rows: str, key: str
    ) -> None:
        """Adds to the query that it keeps these columns of a WITH query's rows, under `key`."""
        about = [self.run, self.name, part, self.days, table.sql]
        described = [list(columns), [table.columns[name].declared for name in columns]]
        query.add(
            "kept",
            f"""INSERT INTO {KEPT} (run, batch, part, days, table_name, columns, keys, rows)
                SELECT {", ".join(map(query.bind, about))}, {query.bind(described)}::text[],
                       array_agg({key}), array_agg({table.packed(columns)})
                FROM {rows} HAVING count(*) > 0""",
        )


@dataclass
class Part:
    table: str
    types: dict[str, str | None]
    """The columns, each with the type that it had, if that was kept."""
    rows: dict[str, list[str]]
    """By the run's key."""

    @property
    def columns(self) -> list[str]:
        return list(self.types)

    def rows_of(self, keys: Sequence[str]) -> list[str]:
        return [row for key in keys for row in self.rows.get(key, ())]


def chunk_of(batch: str) -> tuple[int, int] | None:
    """Gives the position and the round that a batch's name holds, if it does."""
    _, *numbers = batch.split("-")
    return (int(numbers[0]), int(numbers[1])) if numbers else None


def batches(connection: Connection, run: UUID) -> list[str]:
    """Lists a run's batches, the last first. In that order every row finds its parents."""
    query = f"SELECT batch FROM {KEPT} WHERE run = %s AND part = 0 ORDER BY kept_at DESC"
    return [batch for (batch,) in connection.execute(query, [run])]


def unrestored(connection: Connection, run: UUID, batch: str) -> Keys:
    ((literal, size),) = connection.execute(UNRESTORED, [run, batch])
    return Keys(literal or "{}", size, "text")


def count_restored(connection: Connection, run: UUID) -> int:
    if lacks(connection, KEPT):
        return 0
    query = f"SELECT coalesce(sum(cardinality(restored)), 0) FROM {KEPT} WHERE run = %s"
    ((count,),) = connection.execute(query, [run])
    return int(count)


def lock(connection: Connection, run: UUID, batch: str) -> set[str] | None:
    """Gives the batch's keys that have been restored. None if the batch is gone."""
    query = f"SELECT restored FROM {KEPT} WHERE {OF_BATCH} AND part = 0 FOR UPDATE"
    found = connection.execute(query, [run, batch]).fetchone()
    return set(found[0]) if found else None


def read(connection: Connection, run: UUID, batch: str) -> Iterator[Part]:
    query = f"SELECT part, table_name, columns FROM {KEPT} WHERE {OF_BATCH} ORDER BY part"
    for part, table, columns in connection.execute(query, [run, batch]).fetchall():
        rows = defaultdict(list)
        pairs = f"SELECT unnest(keys), unnest(rows) FROM {KEPT} WHERE {OF_BATCH} AND part = %s"
        for key, row in connection.execute(pairs, [run, batch, part]):
            rows[key].append(row)
        has_types = isinstance(columns[0], list)
        types = dict(zip(*columns, strict=True)) if has_types else dict.fromkeys(columns)
        yield Part(table, types, rows)


def mark_restored(connection: Connection, run: UUID, batch: str, keys: list[str]) -> None:
    query = f"UPDATE {KEPT} SET restored = restored || %s::text[] WHERE {OF_BATCH} AND part = 0"
    connection.execute(query, [keys, run, batch])


def runs(connection: Connection) -> dict[UUID, datetime]:
    """Finds the runs that keep values, each with the end of the days for its last ones."""
    if connection.execute(MAY_REMOVE).fetchone() != (True,):
        return {}
    query = f"SELECT run, max(kept_at + make_interval(days => days)) FROM {KEPT} GROUP BY run"
    return dict(connection.execute(query, binary=True).fetchall())


def remove(connection: Connection, run: UUID) -> None:
    """Takes many short transactions, because the values may be gigabytes."""
    while connection.execute(REMOVE_SOME, {"run": run}).rowcount:
        pass
