"""Tries a statement on one chunk, rolls it back, and says what the whole run would be."""

import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import psycopg

from console.kit.refusal import Refusal, some
from splitter.engine.chunks import takeover
from splitter.engine.component import Context, Result
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Server
from splitter.engine.request import RANGES, Request
from splitter.engine.rules.split import place, split
from splitter.sources.receipts import own_tables
from splitter.sources.selections import comparison
from splitter.sources.selections.selected import Selected
from splitter.sources.session import Session
from splitter.sources.source_component import LABEL, SourceComponent, first_contact
from splitter.sources.sql import text
from splitter.statement.frozen import PlannedTask, RehearsalSettings, Report, StatementSettings

GOOD_CHUNK_SECONDS = 0.5
# Roughly what a chunk's receipt, mark and commits cost. It matters where chunks are small.
BOOKKEEPING_SECONDS = 0.01


def request_for(request: Request) -> Request:
    if request.component != "statement":
        raise Refusal(f"Only SQL jobs can be rehearsed, and this is {request.component}.")
    # It counts the keys that a take-over would do, but must leave the earlier run as it is.
    parameters = {**request.parameters, "takes_over": request.take_over}
    # Someone is waiting for it.
    return replace(
        request, component="rehearsal", parameters=parameters, priority="high", take_over=None
    )


def rehearse(component: SourceComponent[Any], context: Context[StatementSettings]) -> Report:
    with first_contact(context) as session:
        selected, _, again = component.examine(context)
        warnings = _check_receipts(session)
    context.report("Counting the keys")
    began = time.monotonic()
    count, first = _count(context, selected)
    report = Report(
        rows=count,
        key_type=selected.source_type,
        chunks=ceil(count / context.chunk_size),
        select_seconds=time.monotonic() - began,
        warnings=[*selected.notes(), *warnings],
    )
    if first:
        context.report("Trying a chunk")
        work = partial(component.work_on, context, first, selected.source_type, again)
        _try_chunk(session, first, work, report)
        _forecast(context.run, report)
    return report


def good_chunk_size(keys: int, seconds: float) -> int:
    """Works out the size to two digits, because one chunk's time is no more exact than that."""
    least, most = RANGES["chunk_size"]
    size = min(max(int(keys * GOOD_CHUNK_SECONDS / seconds), least), most)
    return round(size, 2 - len(str(size)))


def _count(context: Context[StatementSettings], selected: Selected) -> tuple[int, Keys | None]:
    """Counts the keys that a run would do, and gives its first chunk."""
    if number := RehearsalSettings.of(context.run).takes_over:
        lineage = takeover.find(number).lineage()
        if done := takeover.done_in(lineage, LABEL, selected.key_type):
            return comparison.not_done(selected, done, context.chunk_size)
    first = None
    for keys in selected:
        first = first or keys
    return selected.count, first


def _check_receipts(session: Session) -> list[str]:
    try:
        if not session.settings.safe_to_repeat:
            with session.transaction():
                own_tables.prepare(session.connection, session.source)
                raise psycopg.Rollback
    except own_tables.WouldBePublished:
        raise
    except Refusal as refusal:
        return [f"The run would be refused. {refusal}"]
    return []


def _try_chunk(session: Session, keys: Keys, work: Callable[[], Result], report: Report) -> None:
    with session.work_transaction():
        session.watch_client()
        report.plan = plan = _plan(session, keys, report.key_type)
        began = time.monotonic()
        result = work()
        report.chunk_keys, report.chunk_seconds = len(keys), time.monotonic() - began
        raise psycopg.Rollback
    report.rows_affected = result.counters.get("rows_affected")
    if report.chunks > 1 and (scanned := re.findall(r'Seq Scan on ((?:"[^"]*"|\S)+)', plan)):
        report.warnings.append(
            f"Each of the {report.chunks:,} chunks would read all of {some(sorted({*scanned}))} "
            "(a sequential scan). Index the column that is compared with :ids, or make the "
            "chunks smaller."
        )
    if result.failed:
        key, error = next(iter(result.failed.items()))
        report.warnings.append(
            f"{len(result.failed):,} of the chunk's keys failed, which also slowed it. "
            f"The first is {key}: {error}"
        )
    if report.rows_affected == 0 and not result.failed:
        report.warnings.append("The chunk changed no row. Do the keys fit the statement?")


def _plan(session: Session, keys: Keys, source_type: str) -> str:
    statement = text.statement(StatementSettings.of(session.run).statement)
    if statement.verb == "CALL":
        return "PostgreSQL shows no plan for a procedure."
    query, values = statement.bind({"ids": keys.literal}, source_type)
    lines = psycopg.RawCursor(session.connection).execute(f"EXPLAIN {query}", values)
    return "\n".join(re.sub(r"'\{.{40,}?\}'", ":ids", line)[:500] for (line,) in lines)


def _forecast(run: Run, report: Report) -> None:
    servers = Server.objects.candidates(run.needs)
    placement = place(run.layout, servers)
    shares = split(report.rows, run.layout, placement.places)
    slots = {server.name: server.slots for server in servers}
    tasks = Counter(share.server for share in shares)
    at_once = sum(min(count, slots.get(server, 1)) for server, count in tasks.items())
    work = report.rows * report.chunk_seconds / report.chunk_keys
    seconds = (work + report.chunks * BOOKKEEPING_SECONDS) / at_once
    paced = report.rows / run.rate_limit if run.rate_limit else 0
    report.warnings += placement.notes
    report.tasks = [PlannedTask(server=each.server, planned=each.planned) for each in shares]
    report.estimated_seconds = report.select_seconds + max(seconds, paced)
    report.suggested_chunk_size = good_chunk_size(report.chunk_keys, report.chunk_seconds)
