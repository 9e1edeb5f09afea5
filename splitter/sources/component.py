"""The base of components that work on a data source, and change each row there once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import psycopg
from django import db

from console.kit.refusal import Refusal, quote, suggest
from console.kit.wording import counted
from splitter.engine import context
from splitter.engine.chunks import results, takeover
from splitter.engine.chunks.bad_rows import isolate
from splitter.engine.component import Component, Result, Retry, Selection
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Failure, Run, Step, Task
from splitter.engine.request import Request
from splitter.sources import connections, session
from splitter.sources.holds import strain
from splitter.sources.models import ReplicaTarget
from splitter.sources.receipts import chunk_receipts, lost_runs, marker, own_tables
from splitter.sources.selections import comparison, recheck
from splitter.sources.selections.recheck import Recheck
from splitter.sources.selections.selected import Selected
from splitter.sources.session import Session
from splitter.sources.sql import text
from splitter.sources.sql.changes import Change
from splitter.sources.sql.text import Sql
from splitter.sources.statements import raised

LABEL = "Rows"
# With the engine's back-off, about a minute.
FIRST_CONTACT_RETRIES = 8
REPEATS_SECONDS = 5


class SourceComponent(Component):
    """Its frozen JSON holds `source`, `safe_to_repeat` and the fields of `Limits`."""

    atomic = False

    def query(self, run: Run) -> tuple[str, Mapping[str, Any]]:
        """The SELECT of keys, and the values of its `:names`."""
        raise NotImplementedError

    def apply(self, session: Session, step: Step, keys: Keys) -> Result:
        """Called in a savepoint on the source, with at least one key."""
        raise NotImplementedError

    def rechecks(self, run: Run) -> bool:
        raise NotImplementedError

    def changes(self, run: Run) -> list[Change]:
        """What the work changes, where that is known beforehand."""
        return []

    def try_out(self, session: Session, source_type: str) -> None:
        """Refuses work that is found to be wrong, before the keys are selected."""

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        if (name := frozen["source"]) not in (known := connections.known()):
            raise Refusal(
                f"No server has the data source {quote(name)}. {suggest(name, known)} To add it, "
                f"set {connections.variable(name)} for the workers, and start them again.",
                "source",
            )
        return frozen

    def is_harmless_to_repeat(self, frozen: dict[str, Any]) -> bool:
        return bool(frozen["safe_to_repeat"])

    def needs(self, frozen: dict[str, Any]) -> list[str]:
        return [connections.OFFER + frozen["source"]]

    def offers(self) -> list[str]:
        return [connections.OFFER + name for name in connections.here()]

    def next_step(self, run: Run) -> Selection | None:
        keeps_receipts = not run.frozen["safe_to_repeat"]
        if run.steps.exists():
            if keeps_receipts:
                _settle_at_the_end(session.current(run))
            return None
        with first_contact(run) as current:
            selected, context = self.examine(current)
            if keeps_receipts:
                if not (staging := _begin_receipts(current)):
                    return None
                context["staging"] = staging
        return Selection(LABEL, noting(run, selected), context, selected.key_type)

    def examine(self, current: Session) -> tuple[Selected, dict[str, Any]]:
        """Refuses whatever is wrong with the SQL. Returns the selection and the step's context."""
        query, values = self.query(current.run)
        selected = Selected(current, query, values)
        context = {"source_type": selected.source_type, "select": query}
        self.recheck_of(current, context)
        self.try_out(current, selected.source_type)
        return selected, context

    def recheck_of(self, current: Session, context: Mapping[str, Any]) -> Recheck | None:
        run = current.run
        if not self.rechecks(run):
            return None
        if "recheck" not in current.kept:
            query, values = self.query(run)
            # As it was staged, because a user's code may write it differently each time.
            selection = text.selection(context.get("select", query))
            current.kept["recheck"] = recheck.prepare(
                current, selection, values, self.changes(run), context["source_type"]
            )
        return current.kept["recheck"]

    def process(self, step: Step, keys: Keys) -> Result:
        current = session.current(step.run)
        if current.is_time_to_look_around(keys.position, keys.size):
            current.evict()
            strain.check(current)
        again = self.recheck_of(current, step.context)
        work = partial(self.isolating, current, step, keys)
        one_snapshot = bool(again and again.needs_snapshot)
        if not step.run.frozen["safe_to_repeat"]:
            return chunk_receipts.once(current, step, keys, work, one_snapshot)
        with current.work_transaction(one_snapshot):
            return work()

    def isolating(self, current: Session, step: Step, keys: Keys) -> Result:
        return isolate(
            keys,
            partial(self._apply_if_matching, current, step),
            current.checked_savepoint,
            partial(results.allowance, step.run, keys),
            partial(raised.explain, current.connection),
        )

    def _apply_if_matching(self, current: Session, step: Step, keys: Keys) -> Result:
        """In one savepoint: a row locked in one and changed in another costs a multixact."""
        again = self.recheck_of(current, step.context)
        unmatched = again.unmatched(current.connection, keys) if again else []
        matching = keys.without(unmatched)
        result = self.apply(current, step, matching) if matching else Result()
        return replace(result, unmatched=unmatched)

    def halt(self, run: Run) -> list[tuple[Chunk, Result]]:
        with Session(run) as own:
            own.end_all()
            return [] if run.frozen["safe_to_repeat"] else chunk_receipts.settle(own) or []

    def purge(self, run: Run) -> None:
        ReplicaTarget.objects.filter(run=run).delete()
        if not run.frozen["safe_to_repeat"]:
            with Session(run) as own:
                marker.remove(own)

    def repeats(self, run: Run) -> int | None:
        family = run.last_successor().lineage()
        if not Step.objects.filter(run__in=family).exists():
            return 0
        try:
            with Session(run) as own:
                selected = Selected(own, *self.query(run), REPEATS_SECONDS)
                done = takeover.done_in(family, LABEL, selected.key_type)
                return comparison.count_done(selected, done, REPEATS_SECONDS) if done else 0
        except (Refusal, Retry, TimeoutError, psycopg.Error, db.Error):
            return None


@contextmanager
def first_contact(run: Run) -> Iterator[Session]:
    """Nothing is done yet, so a source that stays away fails the run instead of hanging it."""
    try:
        current = session.current(run)
        current.evict()
        yield current
    except connections.Unreachable as error:
        retries = Task.objects.get(pk=context.current_attempt().task_id).retries
        if error.is_lasting or retries >= FIRST_CONTACT_RETRIES:
            raise Refusal(str(error)) from None
        raise


def noting(run: Run, selected: Selected) -> Iterator[Keys]:
    context.report("Selecting the keys")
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


def _begin_receipts(current: Session) -> str | None:
    """Returns the id of the staging, or None if the source shows that nothing is left to do."""
    with current.transaction(current.run.frozen["statement_timeout"]):
        own_tables.prepare(current.connection, current.source)
        if label := lost_runs.done_already(current):
            current.run.note(
                "Nothing was changed. The source shows that this process of the chain was done "
                f"whole after the backup that was restored ({label})."
            )
            return None
        staging = marker.create(current)
        chunk_receipts.settle_lineage(current)
        lost_runs.ask_if_any(current)
        current.prove()
    return staging


def _settle_at_the_end(current: Session) -> None:
    """The engine goes on instead of ending, if this finds chunks that the source has lost."""
    if chunk_receipts.settle(current) is None:
        raise marker.gone(current)
    run = current.run
    is_pending = Chunk.objects.pending().filter(step__run=run).exists()
    if not (is_pending or run.failures.filter(kind__in=Failure.FAILED).exists()):
        with current.transaction():
            lost_runs.write_label(current, whole=True)
