"""Estimates a whole run from one chunk of it, and from the sizes of its tables."""

from collections import Counter
from dataclasses import dataclass

from splitter.engine.models import Run, Server
from splitter.engine.request import RANGES
from splitter.engine.rules.sizing import AIM_SECONDS
from splitter.engine.rules.split import place, split
from splitter.sources.schema.effects import PAGE_BYTES, Sizes
from splitter.statement.rehearsal.frozen import PlannedTask, Report

# Roughly what a chunk's receipt, mark and commits cost. It matters where chunks are small.
BOOKKEEPING_SECONDS = 0.01
# The bytes of WAL for a row that is deleted, updated in place, and moved without its values, and
# for an entry in an index. A page's first change after a checkpoint adds the whole page.
DELETED, IN_PLACE, MOVED, INDEX_ENTRY = 60, 120, 110, 80


@dataclass(frozen=True)
class Cost:
    wal_bytes: float = 0
    growth_bytes: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.wal_bytes + other.wal_bytes, self.growth_bytes + other.growth_bytes)


def cost_of_update(sizes: Sizes, rows: float, passes: int) -> Cost:
    """Of each page, the first pass moves its rows. The others update in place."""
    moved = rows / passes
    whole_pages = min(sizes.table_bytes, rows * PAGE_BYTES)
    whole_pages += min(sizes.index_bytes, moved * sizes.indexes * PAGE_BYTES)
    records = moved * MOVED + (rows - moved) * IN_PLACE
    return Cost(whole_pages + records) + cost_of_insert(sizes, moved)


def cost_of_delete(sizes: Sizes, rows: float) -> Cost:
    return Cost(min(sizes.table_bytes, rows * PAGE_BYTES) + rows * DELETED)


def cost_of_insert(sizes: Sizes, rows: float) -> Cost:
    row_bytes = PAGE_BYTES / sizes.rows_a_page
    with_indexes = row_bytes * (1 + sizes.index_bytes / max(sizes.table_bytes, 1))
    return Cost(rows * (row_bytes + sizes.indexes * INDEX_ENTRY), rows * with_indexes)


def cost_of_copy(row_bytes: float, rows: float) -> Cost:
    """Of old values that are kept, or of rows in an archive on the same source."""
    return Cost(rows * row_bytes, rows * row_bytes)


def share_of_the_time(sizes: Sizes, passes: int) -> float:
    """Says how much of the tried chunk's time a dealt one takes, because it spares the indexes.

    A rollback frees no room, so a rehearsal cannot try that.
    """
    return 1 / passes + (1 - 1 / passes) / (1 + sizes.indexes / 2)


def good_chunk_size(keys: int, seconds: float) -> int:
    """Works out the size to two digits, because one chunk's time is no more exact than that."""
    least, most = RANGES["chunk_size"]
    size = min(max(int(keys * AIM_SECONDS / seconds), least), most)
    return round(size, 2 - len(str(size)))


def add_time(run: Run, report: Report, share: float) -> None:
    servers = Server.objects.candidates(run.needs)
    placement = place(run.layout, servers)
    shares = split(report.rows, run.layout, placement.places)
    slots = {server.name: server.slots for server in servers}
    tasks = Counter(each.server for each in shares)
    at_once = sum(min(count, slots.get(server, 1)) for server, count in tasks.items())
    work = share * report.rows * report.chunk_seconds / report.chunk_keys
    seconds = (work + report.chunks * BOOKKEEPING_SECONDS) / at_once
    paced = report.rows / run.rate_limit if run.rate_limit else 0
    report.warnings += placement.notes
    report.tasks = [PlannedTask(server=each.server, planned=each.planned) for each in shares]
    report.estimated_seconds = report.select_seconds + max(seconds, paced)
    report.suggested_chunk_size = good_chunk_size(report.chunk_keys, report.chunk_seconds)
