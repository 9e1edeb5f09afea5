"""Estimates the time of a whole run from one chunk of it."""

from collections import Counter

from splitter.engine.models import Run, Server
from splitter.engine.request import RANGES
from splitter.engine.rules.sizing import AIM_SECONDS
from splitter.engine.rules.split import place, split
from splitter.sources.schema.effects import Sizes
from splitter.statement.rehearsal.frozen import PlannedTask, Report

# Roughly what a chunk's receipt, mark and commits cost. It matters where chunks are small.
BOOKKEEPING_SECONDS = 0.01
# From the request to the first chunk, and from the last to the end.
START_AND_END_SECONDS = 0.2
# A rehearsal keeps no old values. Keeping them adds about this share to the time.
KEEPING = 0.3


def share_of_the_time(sizes: Sizes, passes: int, is_kept: bool) -> float:
    """Says how much of the tried chunk's time a dealt one takes, because it spares the indexes.

    A rollback frees no room, so a rehearsal cannot try that.
    """
    return 1 / passes + (1 - 1 / passes) / (1 + sizes.indexes / 4) + KEEPING * is_kept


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
    report.estimated_seconds = START_AND_END_SECONDS + report.select_seconds + max(seconds, paced)
    report.suggested_chunk_size = good_chunk_size(report.chunk_keys, report.chunk_seconds)
