"""What work does to a source's tables, and what follows from that for its order and its cost."""

from dataclasses import dataclass

from splitter.sources.connections import Connection
from splitter.sources.schema.catalog import Relation
from splitter.sources.selections.dealing import Dealing

PAGE_BYTES = 8192
# An index that backs a constraint has its columns only in pg_index. Those of an expression or of a
# condition are only in pg_depend.
INDEXED = """
    SELECT DISTINCT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
    WHERE indrelid = ANY(%s::oid[]) AND (attnum = ANY(indkey) OR attnum IN (
        SELECT refobjsubid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid))
"""
SIZES = """
    SELECT coalesce(sum(pg_relation_size(oid)), 0)::bigint,
           coalesce(sum(pg_indexes_size(oid)), 0)::bigint,
           sum(reltuples) FILTER (WHERE reltuples > 0)
               / nullif(sum(relpages) FILTER (WHERE reltuples > 0), 0),
           coalesce(sum(pg_total_relation_size(reltoastrelid)), 0)::bigint,
           max((SELECT count(*) FROM pg_index WHERE indrelid = oid))
    FROM pg_class WHERE oid = ANY(%s::oid[]) AND relkind = 'r'
"""
CACHED_PAGES = "SELECT setting::int FROM pg_settings WHERE name = 'shared_buffers'"
# For a table that has not been analysed yet.
USUAL_ROWS_A_PAGE = 50
# Rows this small, with only their key's index, are moved faster than their pages are pruned.
MANY_ROWS_A_PAGE = 100


@dataclass(frozen=True)
class Effect:
    table: Relation
    verb: str
    """UPDATE, DELETE, INSERT or MERGE."""
    columns: frozenset[str] = frozenset()
    """Those that an update sets."""
    key: tuple[str, ...] = ()
    """The columns that hold the run's keys, where that is known."""
    is_kept: bool = False
    """Whether the old values are kept, for an undo."""
    is_copied: bool = False
    """Whether the rows go to an archive on the same source."""


@dataclass(frozen=True)
class Sizes:
    table_bytes: int
    index_bytes: int
    rows_a_page: float
    toast_bytes: int
    """Of the long values that are stored outside the rows."""
    indexes: int


def sizes_of(connection: Connection, table: Relation) -> Sizes:
    ((own, of_indexes, rows, toast, indexes),) = connection.execute(SIZES, [table.partitions])
    return Sizes(own, of_indexes, rows or USUAL_ROWS_A_PAGE, toast, indexes or 0)


def can_be_in_place(connection: Connection, effect: Effect) -> bool:
    """Says whether it is an update that changes no indexed column."""
    if effect.verb != "UPDATE":
        return False
    indexed = connection.execute(INDEXED, [effect.table.partitions])
    return effect.columns.isdisjoint(name for (name,) in indexed)


def dealing_for(
    connection: Connection, effects: list[Effect], chunk_size: int, is_size_fixed: bool
) -> Dealing | None:
    """Says how to deal the keys. None where consecutive keys are better."""
    changes = [each for each in effects if each.verb != "INSERT"]
    if not (changes and all(can_be_in_place(connection, each) for each in changes)):
        return None
    ((cached_pages,),) = connection.execute(CACHED_PAGES)
    sizes = sizes_of(connection, changes[0].table)
    if sizes.indexes <= 1 and sizes.rows_a_page > MANY_ROWS_A_PAGE:
        return None
    return Dealing.choose(sizes.rows_a_page, cached_pages, chunk_size, is_size_fixed)
