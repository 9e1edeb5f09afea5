"""The base of components that work on a data source, and change each row there once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import psycopg
from django import db

from console.kit.refusal import Refusal, quote, suggest
from console.kit.wording import counted
from splitter.engine.chunks import takeover
from splitter.engine.component import Context, Result, Retry, Selection, SelfCommitting
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Failure, Run, Step, Task
from splitter.sources import connections
from splitter.sources.frozen import SourceSettings, SourceStep
from splitter.sources.holds import strain
from splitter.sources.models import ReplicaTarget
from splitter.sources.receipts import chunk_receipts, lost_runs, marker, own_tables
from splitter.sources.selections import comparison, recheck
from splitter.sources.selections.recheck import Recheck
from splitter.sources.selections.selected import Selected
from splitter.sources.session import Session, open_session
from splitter.sources.sql import text
from splitter.sources.sql.changes import Change
from splitter.sources.statements import raised

LABEL = "Rows"
# With the engine's back-off, about a minute.
FIRST_CONTACT_RETRIES = 8
REPEATS_SECONDS = 5


S = TypeVar("S", bound=SourceSettings)


class SourceComponent(SelfCommitting[S]):
    """A subclass gives `query`, `rechecks` and `apply`. It may give `changes` and `try_out`."""

    def query(self, settings: S) -> tuple[str, Mapping[str, Any]]:
        """Gives the SELECT of keys, and the values of its `:names`."""
        raise NotImplementedError

    def rechecks(self, settings: S) -> bool:
        """Says whether each chunk asks the selection again."""
        raise NotImplementedError

    def apply(self, context: Context[S], keys: Keys, source_type: str) -> Result:
        """Does the work on at least one key, in a savepoint of the attempt's session."""
        raise NotImplementedError

    def changes(self, settings: S) -> list[Change]:
        """Says what the work changes, where that is known beforehand."""
        return []

    def try_out(self, context: Context[S], source_type: str) -> None:
        """Refuses work that is found to be wrong, before the keys are selected."""

    def next_step(self, context: Context[S]) -> Selection | None:
        keeps_receipts = not context.settings.safe_to_repeat
        if context.run.steps.exists():
            if keeps_receipts:
                _settle_at_the_end(Session.of(context))
            return None
        with first_contact(context) as session:
            selected, step, _ = self.examine(context)
            if keeps_receipts:
                if not (staging := _begin_receipts(session)):
                    return None
                step.staging = staging
        return Selection(LABEL, _keys_with_notes(context, selected), step, selected.key_type)

    def examine(self, context: Context[S]) -> tuple[Selected, SourceStep, Recheck | None]:
        """Refuses whatever is wrong with the SQL, and evaluates nothing yet."""
        query, values = self.query(context.settings)
        selected = Selected(Session.of(context), query, values)
        step = SourceStep(source_type=selected.source_type, select=query)
        again = self._prepare_recheck(context, step)
        self.try_out(context, selected.source_type)
        return selected, step, again

    def process(self, context: Context[S], keys: Keys) -> Result:
        session, step = Session.of(context), context.details(SourceStep)
        if session.is_time_to_look_around(keys.position, keys.size):
            session.evict()
            strain.check(session)
        again = context.state(self._recheck_of_the_step)
        work = partial(self.work_on, context, keys, step.source_type, again)
        one_snapshot = bool(again and again.needs_snapshot)
        if not context.settings.safe_to_repeat:
            return chunk_receipts.once(session, context.step, keys, work, one_snapshot)
        with session.work_transaction(one_snapshot):
            return work()

    def work_on(
        self, context: Context[S], keys: Keys, source_type: str, again: Recheck | None
    ) -> Result:
        """Applies the work to the keys that still match, and isolates the bad rows."""
        session = context.state(open_session)

        def apply_if_matching(part: Keys) -> Result:
            # In one savepoint: a row locked in one and changed in another costs a multixact.
            unmatched = again.unmatched(session.connection, part) if again else []
            matching = part.without(unmatched)
            result = self.apply(context, matching, source_type) if matching else Result()
            return replace(result, unmatched=unmatched)

        explain = partial(raised.explain, session.connection)
        return context.isolate(keys, apply_if_matching, session.checked_savepoint, explain)

    def halt(self, run: Run) -> list[tuple[Chunk, Result]]:
        with Session(run) as session:
            session.end_all()
            return [] if session.settings.safe_to_repeat else chunk_receipts.settle(session) or []

    def purge(self, run: Run) -> None:
        ReplicaTarget.objects.filter(run=run).delete()
        if not SourceSettings.of(run).safe_to_repeat:
            with Session(run) as session:
                marker.remove(session)

    def repeats(self, run: Run) -> int | None:
        family = run.last_successor().lineage()
        if not Step.objects.filter(run__in=family).exists():
            return 0
        try:
            with Session(run) as session:
                query, values = self.query(self.settings_type.of(run))
                selected = Selected(session, query, values, REPEATS_SECONDS)
                done = takeover.done_in(family, LABEL, selected.key_type)
                return comparison.count_done(selected, done, REPEATS_SECONDS) if done else 0
        except (Refusal, Retry, TimeoutError, psycopg.Error, db.Error):
            return None

    def _recheck_of_the_step(self, context: Context[S]) -> Recheck | None:
        return self._prepare_recheck(context, context.details(SourceStep))

    def _prepare_recheck(self, context: Context[S], step: SourceStep) -> Recheck | None:
        settings = context.settings
        if not self.rechecks(settings):
            return None
        query, values = self.query(settings)
        selection, changes = text.selection(step.select or query), self.changes(settings)
        return recheck.prepare(Session.of(context), selection, values, changes, step.source_type)


def require_source(name: str) -> None:
    """Refuses a request for a source that no server has."""
    if name not in (known := connections.known()):
        raise Refusal(
            f"No server has the data source {quote(name)}. {suggest(name, known)} To add it, set "
            f"{connections.variable(name)} for the workers, and start them again.",
            "source",
        )


@contextmanager
def first_contact(context: Context[Any]) -> Iterator[Session]:
    """Gives the session of a run that has done nothing yet. A source that stays away fails it."""
    try:
        session = Session.of(context)
        session.evict()
        yield session
    except connections.Unreachable as error:
        retries = Task.objects.get(pk=context.attempt.task_id).retries
        if error.is_lasting or retries >= FIRST_CONTACT_RETRIES:
            raise Refusal(str(error)) from None
        raise


def _keys_with_notes(context: Context[Any], selected: Selected) -> Iterator[Keys]:
    context.report("Selecting the keys")
    yield from selected
    for note in selected.notes():
        context.run.note(note)


def guard(rows: int, keys: Keys) -> None:
    if rows > len(keys):
        raise Refusal(
            f"A chunk was rolled back: its statement changed {rows:,} rows for "
            f"{counted(len(keys), 'key')}. Look for a stray OR. If a key stands for several rows, "
            "set allow_more_rows."
        )


def _begin_receipts(session: Session) -> str | None:
    """Returns the id of the staging, or None if the source shows that nothing is left to do."""
    with session.transaction(session.settings.statement_timeout):
        own_tables.prepare(session.connection, session.source)
        if label := lost_runs.done_already(session):
            session.run.note(
                "Nothing was changed. The source shows that this process of the chain was done "
                f"whole after the backup that was restored ({label})."
            )
            return None
        staging = marker.create(session)
        chunk_receipts.settle_lineage(session)
        lost_runs.ask_if_any(session)
        session.prove()
    return staging


def _settle_at_the_end(session: Session) -> None:
    """Compares the receipts with the marks.

    The engine goes on instead of ending, if this finds chunks that the source has lost.
    """
    if chunk_receipts.settle(session) is None:
        raise marker.gone(session)
    run = session.run
    is_pending = Chunk.objects.pending().filter(step__run=run).exists()
    if not (is_pending or run.failures.filter(kind__in=Failure.FAILED).exists()):
        with session.transaction():
            lost_runs.write_label(session, whole=True)
