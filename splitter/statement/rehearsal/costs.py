"""Estimates the WAL that a run writes, and how much its source grows."""

from dataclasses import dataclass

import psycopg

from splitter.engine.keys import Keys
from splitter.sources.connections import Connection
from splitter.sources.schema.catalog import columns_sql
from splitter.sources.schema.effects import PAGE_BYTES, Effect, Sizes
from splitter.sources.sql.key_type import KeyType

# The bytes of WAL for a row that is deleted, updated in place, and moved without its values, and
# for an entry in an index. A page's first change after a checkpoint adds the whole page.
DELETED, IN_PLACE, MOVED, INDEX_ENTRY = 60, 120, 110, 80
# A value that is longer than this is stored outside its row.
LONGEST_IN_A_ROW = 2000
# What a kept row takes beside its values' texts.
KEPT_ROW = 20


@dataclass(frozen=True)
class Widths:
    """The average bytes that some columns take in a row, outside it, and as text."""

    inside: float = 0
    outside: float = 0
    as_text: float = 0


@dataclass(frozen=True)
class Cost:
    wal_bytes: float = 0
    growth_bytes: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.wal_bytes + other.wal_bytes, self.growth_bytes + other.growth_bytes)


def widths(connection: Connection, effect: Effect, key_type: KeyType, keys: Keys) -> Widths:
    """Measures, in these keys' rows, the columns that an update sets, or else all."""
    table = effect.table
    columns = columns_sql(sorted(effect.columns & table.columns.keys()) or table.columns)
    sizes = [f"coalesce(pg_column_size({each}), 0)" for each in columns]
    sums = [
        (f"{size} * ({size} <= {LONGEST_IN_A_ROW})::int" for size in sizes),
        (f"{size} * ({size} > {LONGEST_IN_A_ROW})::int" for size in sizes),
        (f"coalesce(octet_length({each}::text), 4) + 1" for each in columns),
    ]
    averages = ", ".join(f"coalesce(avg({' + '.join(each)}), 0)::float" for each in sums)
    query = (
        f"SELECT {averages} FROM {table.sql} WHERE {key_type.among(columns_sql(effect.key), '$1')}"
    )
    try:
        with connection.transaction():
            (found,) = psycopg.RawCursor(connection).execute(query, [keys.literal])
    except psycopg.errors.InsufficientPrivilege:
        return Widths()
    return Widths(*found)


def of_update(sizes: Sizes, rows: float, passes: int, before: Widths, after: Widths) -> Cost:
    """Of each page, the first pass moves its rows, and so do those for which no room is left."""
    added = max(after.inside - before.inside, 0)
    moved = rows * min(1 / passes + added / (_row_bytes(sizes) + added), 1)
    whole_pages = min(sizes.table_bytes, rows * PAGE_BYTES)
    whole_pages += min(sizes.index_bytes, moved * sizes.indexes * PAGE_BYTES)
    records = moved * MOVED + (rows - moved) * IN_PLACE
    new_values = of_copy(rows, added + after.outside)
    return Cost(whole_pages + records) + of_insert(sizes, moved) + new_values


def of_delete(sizes: Sizes, rows: float) -> Cost:
    return Cost(min(sizes.table_bytes, rows * PAGE_BYTES) + rows * DELETED)


def of_insert(sizes: Sizes, rows: float) -> Cost:
    with_indexes = _row_bytes(sizes) * (1 + sizes.index_bytes / max(sizes.table_bytes, 1))
    return Cost(rows * (_row_bytes(sizes) + sizes.indexes * INDEX_ENTRY), rows * with_indexes)


def of_copy(rows: float, bytes_each: float) -> Cost:
    return Cost(rows * bytes_each, rows * bytes_each)


def of_effect(
    effect: Effect, sizes: Sizes, rows: float, passes: int, measured: tuple[Widths, Widths] | None
) -> Cost:
    """`measured` has the widths before and after the tried chunk, where they are known."""
    before, after = measured or (Widths(), Widths())
    stored = _row_bytes(sizes) * (1 + sizes.toast_bytes / max(sizes.table_bytes, 1))
    if effect.verb == "UPDATE":
        cost = of_update(sizes, rows, passes, before, after)
        kept = before.as_text + after.as_text + 2 * KEPT_ROW
    elif effect.verb == "DELETE":
        cost, kept = of_delete(sizes, rows), (before.as_text or stored) + KEPT_ROW
    else:
        cost, kept = of_insert(sizes, rows), 0
    return cost + of_copy(rows, kept * effect.is_kept + stored * effect.is_copied)


def _row_bytes(sizes: Sizes) -> float:
    return PAGE_BYTES / sizes.rows_a_page
