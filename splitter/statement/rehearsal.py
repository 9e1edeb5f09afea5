"""Tries a statement on one chunk, rolls it back, and says what the whole run would be."""

import re
import time
from collections import Counter
from dataclasses import replace
from math import ceil
from typing import Any

import psycopg

from console.kit.refusal import Refusal, some
from splitter.engine import context
from splitter.engine.chunks import takeover
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Server, Step
from splitter.engine.request import RANGES, Request
from splitter.engine.rules.split import place, split
from splitter.sources.component import LABEL, SourceComponent, bound, first_contact
from splitter.sources.connections import Connection
from splitter.sources.receipts import own_tables
from splitter.sources.selections import comparison
from splitter.sources.selections.selected import Selected
from splitter.sources.session import Session
from splitter.sources.sql import text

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


def rehearse(component: SourceComponent, run: Run) -> dict[str, Any]:
    with first_contact(run) as session:
        selected, details = component.examine(session)
        warnings = _check_receipts(session)
    context.report("Counting the keys")
    began = time.monotonic()
    count, first = _count(run, selected)
    report: dict[str, Any] = {
        "rows": count,
        "key_type": selected.source_type,
        "chunks": ceil(count / run.chunk_size),
        "select_seconds": time.monotonic() - began,
        "warnings": [*selected.notes(), *warnings],
    }
    if first:
        context.report("Trying a chunk")
        _try_chunk(component, session, Step(run=run, context=details), first, report)
        _forecast(run, report)
    return report


def good_chunk_size(keys: int, seconds: float) -> int:
    """To two digits: one chunk's time is no more exact than that."""
    least, most = RANGES["chunk_size"]
    size = min(max(int(keys * GOOD_CHUNK_SECONDS / seconds), least), most)
    return round(size, 2 - len(str(size)))


def _count(run: Run, selected: Selected) -> tuple[int, Keys | None]:
    """How many keys a run would do, and its first chunk."""
    if number := run.frozen.get("takes_over"):
        lineage = takeover.find(number).lineage()
        if done := takeover.done_in(lineage, LABEL, selected.key_type):
            return comparison.not_done(selected, done, run.chunk_size)
    first = None
    for keys in selected:
        first = first or keys
    return selected.count, first


def _check_receipts(session: Session) -> list[str]:
    try:
        if not session.run.frozen["safe_to_repeat"]:
            with session.transaction():
                own_tables.prepare(session.connection, session.source)
                raise psycopg.Rollback
    except own_tables.WouldBePublished:
        raise
    except Refusal as refusal:
        return [f"The run would be refused. {refusal}"]
    return []


def _try_chunk(
    component: SourceComponent, session: Session, step: Step, keys: Keys, report: dict[str, Any]
) -> None:
    with session.work_transaction():
        session.watch_client()
        plan = _plan(session.connection, step, keys)
        began = time.monotonic()
        result = component.isolating(session, step, keys)
        seconds = time.monotonic() - began
        raise psycopg.Rollback
    report |= {
        "plan": plan,
        "chunk_keys": len(keys),
        "chunk_seconds": seconds,
        "rows_affected": result.counters.get("rows_affected"),
    }
    if report["chunks"] > 1 and (scanned := re.findall(r'Seq Scan on ((?:"[^"]*"|\S)+)', plan)):
        report["warnings"].append(
            f"Each of the {report['chunks']:,} chunks would read all of {some(sorted({*scanned}))} "
            "(a sequential scan). Index the column that is compared with :ids, or make the "
            "chunks smaller."
        )
    for key, error in list(result.failed.items())[:1]:
        report["warnings"].append(
            f"{len(result.failed):,} of the chunk's keys failed, which also slowed it. "
            f"The first is {key}: {error}"
        )
    if report["rows_affected"] == 0 and not result.failed:
        report["warnings"].append("The chunk changed no row. Do the keys fit the statement?")


def _plan(connection: Connection, step: Step, keys: Keys) -> str:
    statement = text.statement(step.run.frozen["statement"])
    if statement.verb == "CALL":
        return "PostgreSQL shows no plan for a procedure."
    query, values = bound(statement, step, keys, {})
    lines = psycopg.RawCursor(connection).execute(f"EXPLAIN {query}", values)
    return "\n".join(re.sub(r"'\{.{40,}?\}'", ":ids", line)[:500] for (line,) in lines)


def _forecast(run: Run, report: dict[str, Any]) -> None:
    servers = Server.objects.candidates(run.needs)
    placement = place(run.layout, servers)
    shares = split(report["rows"], run.layout, placement.places)
    slots = {server.name: server.slots for server in servers}
    tasks = Counter(share.server for share in shares)
    at_once = sum(min(count, slots.get(server, 1)) for server, count in tasks.items())
    work = report["rows"] * report["chunk_seconds"] / report["chunk_keys"]
    seconds = (work + report["chunks"] * BOOKKEEPING_SECONDS) / at_once
    paced = report["rows"] / run.rate_limit if run.rate_limit else 0
    report["warnings"] += placement.notes
    report |= {
        "tasks": [share._asdict() for share in shares],
        "estimated_seconds": report["select_seconds"] + max(seconds, paced),
        "suggested_chunk_size": good_chunk_size(report["chunk_keys"], report["chunk_seconds"]),
    }
