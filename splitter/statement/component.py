"""The base of components that work on a data source, and change each row there once."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import psycopg
from django import db
from django.db import transaction

from console.kit import sql
from console.kit.refusal import Refusal, quote, suggest
from console.kit.wording import counted
from splitter.engine import ledger, progress, takeover
from splitter.engine.component import Component, Result, Retry, Selection
from splitter.engine.isolation import isolate
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Run, Step, Task
from splitter.engine.request import Request
from splitter.statement import marker, receipts, session, sources
from splitter.statement.selection import Selected
from splitter.statement.sources import Connection
from splitter.statement.text import Sql

# With the engine's back-off, about a minute.
FIRST_CONTACT_RETRIES = 8
REPEATS_SECONDS = 5


class SourceComponent(Component):
    """Its frozen JSON holds `source`, `safe_to_repeat` and the fields of `Limits`."""

    atomic = False

    def query(self, run: Run) -> tuple[str, Mapping[str, Any]]:
        """The SELECT of keys, and the values of its `:names`."""
        raise NotImplementedError

    def apply(self, connection: Connection, step: Step, keys: Keys) -> Result:
        """Called in a savepoint on the source."""
        raise NotImplementedError

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        if (name := frozen["source"]) not in (known := sources.known()):
            raise Refusal(
                f"No server has the data source {quote(name)}. {suggest(name, known)} To add it, "
                f"set {sources.variable(name)} for the workers, and start them again.",
                "source",
            )
        return frozen

    def needs(self, frozen: dict[str, Any]) -> list[str]:
        return [sources.OFFER + frozen["source"]]

    def offers(self) -> list[str]:
        return [sources.OFFER + name for name in sources.here()]

    def next_step(self, run: Run) -> Selection | None:
        keeps_receipts = not run.frozen["safe_to_repeat"]
        if run.steps.exists():
            if keeps_receipts:
                receipts.settle(session.current(run).connection, run)
            return None
        connection = first_contact(run)
        selected = Selected(connection, run, *self.query(run))
        context = {"source_type": selected.source_type}
        if keeps_receipts:
            context["staging"] = marker.create(connection, run)
        return Selection("Rows", noting(run, selected), context, selected.key_type)

    def process(self, step: Step, keys: Keys) -> Result:
        current = session.current(step.run)
        current.look_around(keys.position, keys.size)
        work = partial(self.isolating, current.connection, step, keys)
        if not step.run.frozen["safe_to_repeat"]:
            return receipts.once(current.connection, step, keys, work)
        with session.chunk_transaction(current.connection, step.run):
            return work()

    def isolating(self, connection: Connection, step: Step, keys: Keys) -> Result:
        work, allowance = partial(self.apply, connection, step), partial(ledger.allowance, step.run)
        return isolate(keys, work, connection.transaction, allowance)

    def halt(self, run: Run) -> list[tuple[Chunk, Result]]:
        with sources.connect(run.frozen["source"]) as connection:
            session.end_all(connection, run)
            return [] if run.frozen["safe_to_repeat"] else receipts.settle(connection, run)

    def purge(self, run: Run) -> None:
        if not run.frozen["safe_to_repeat"]:
            with sources.connect(run.frozen["source"]) as connection:
                marker.remove(connection, run)

    def repeats(self, run: Run) -> int | None:
        if not (step := run.steps.first()):
            return 0
        try:
            with sources.connect(run.frozen["source"]) as connection:
                return _count_done(
                    step, Selected(connection, run, *self.query(run), REPEATS_SECONDS)
                )
        except (Refusal, Retry, psycopg.Error, db.Error):
            return None


def first_contact(run: Run) -> Connection:
    """Nothing is done yet, so a source that stays away fails the run instead of hanging it."""
    try:
        current = session.current(run)
    except sources.Unreachable as error:
        retries = Task.objects.get(pk=progress.current_attempt().task_id).retries
        if error.is_lasting or retries >= FIRST_CONTACT_RETRIES:
            raise Refusal(str(error)) from None
        raise
    current.evict()
    return current.connection


def noting(run: Run, selected: Selected) -> Iterator[Keys]:
    progress.report("Selecting the keys")
    yield from selected
    for note in selected.notes():
        run.note(note)


def bound(
    statement: Sql, step: Step, keys: Keys, values: Mapping[str, Any]
) -> tuple[str, list[Any]]:
    return statement.bind({**values, "ids": keys.literal}, step.context["source_type"])


def guard(rows: int, keys: Keys) -> None:
    if rows > len(keys):
        raise Refusal(
            f"A chunk was rolled back: its statement changed {rows:,} rows for "
            f"{counted(len(keys), 'key')}. Look for a stray OR. If a key stands for several rows, "
            "set allow_more_rows."
        )


@transaction.atomic
def _count_done(step: Step, selected: Selected) -> int | None:
    deadline = time.monotonic() + REPEATS_SECONDS
    sql.execute("SELECT set_config('statement_timeout', %s, true)", [f"{REPEATS_SECONDS}s"])
    sql.execute(f"CREATE TEMPORARY TABLE selected (key {step.key_type})")
    with closing(iter(selected)) as chunks:
        for keys in chunks:
            if time.monotonic() > deadline:
                transaction.set_rollback(True)
                return None
            sql.execute(
                f"INSERT INTO selected SELECT unnest(%s::{step.key_type}[])", [keys.literal]
            )
    done = takeover.done_by(step)
    both = f"SELECT count(*) FROM (({done.sql}) INTERSECT TABLE selected) AS twice"
    ((count,),) = sql.fetch(both, done.params)
    transaction.set_rollback(True)
    return int(count)
