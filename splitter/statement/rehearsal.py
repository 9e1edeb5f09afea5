"""Tries a statement on one chunk, rolls it back, and says what the whole run would be."""

import re
import time
from collections import Counter
from dataclasses import replace
from math import ceil
from typing import Any

import psycopg

from console.kit.refusal import Refusal, some
from splitter.engine import progress
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Server, Step
from splitter.engine.request import RANGES, Request
from splitter.engine.split import place, split
from splitter.statement import marker, session, text
from splitter.statement.component import SourceComponent, bound, first_contact
from splitter.statement.selection import Selected
from splitter.statement.sources import Connection

GOOD_CHUNK_SECONDS = 0.5
# Roughly what a chunk's receipt, mark and commits cost. It matters where chunks are small.
BOOKKEEPING_SECONDS = 0.01


def request_for(request: Request) -> Request:
    if request.component != "statement":
        raise Refusal(f"Only SQL jobs can be rehearsed, and this is {request.component}.")
    # Someone is waiting for it.
    return replace(request, component="rehearsal", priority="high", take_over=None)


def rehearse(component: SourceComponent, run: Run) -> dict[str, Any]:
    connection = first_contact(run)
    progress.report("Counting the keys")
    began = time.monotonic()
    selected, first = Selected(connection, run, *component.query(run)), None
    for keys in selected:
        first = first or keys
    report: dict[str, Any] = {
        "rows": selected.count,
        "key_type": selected.source_type,
        "chunks": ceil(selected.count / run.chunk_size),
        "select_seconds": time.monotonic() - began,
        "warnings": [*selected.notes(), *_check_receipts(connection, run)],
    }
    if first:
        progress.report("Trying a chunk")
        step = Step(run=run, context={"source_type": selected.source_type})
        _try_chunk(component, connection, step, first, report)
        _forecast(run, report)
    return report


def good_chunk_size(keys: int, seconds: float) -> int:
    """To two digits: one chunk's time is no more exact than that."""
    least, most = RANGES["chunk_size"]
    size = min(max(int(keys * GOOD_CHUNK_SECONDS / seconds), least), most)
    return round(size, 2 - len(str(size)))


def _check_receipts(connection: Connection, run: Run) -> list[str]:
    try:
        if not run.frozen["safe_to_repeat"]:
            with session.bounded(connection, run):
                marker.prepare(connection, run.frozen["source"])
                raise psycopg.Rollback
    except Refusal as refusal:
        return [f"The run would be refused. {refusal}"]
    return []


def _try_chunk(
    component: SourceComponent,
    connection: Connection,
    step: Step,
    keys: Keys,
    report: dict[str, Any],
) -> None:
    with session.chunk_transaction(connection, step.run):
        plan = _plan(connection, step, keys)
        began = time.monotonic()
        result = component.isolating(connection, step, keys)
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
