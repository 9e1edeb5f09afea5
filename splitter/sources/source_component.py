"""The base of components that work on a data source, and change each row there once."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

import psycopg
from django import db

from console.kit.refusal import Refusal, quote, suggest
from splitter.engine.chunks import takeover
from splitter.engine.component import Context, Result, Retry, Selection, SelfCommitting
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Event, Failure, Run, Step, Task
from splitter.engine.request import Request
from splitter.sources import connections, footprint
from splitter.sources.forms import Limits
from splitter.sources.frozen import SourceSettings, SourceStep
from splitter.sources.holds import strain
from splitter.sources.models import ReplicaTarget
from splitter.sources.receipts import chunk_receipts, lost_runs, marker, own_tables
from splitter.sources.schema.effects import Effect, dealing_for
from splitter.sources.selections import comparison
from splitter.sources.selections.dealing import Dealing
from splitter.sources.selections.selected import Selected
from splitter.sources.session import Session, idle_limit
from splitter.sources.work import TooSlow, Work

LABEL = "Rows"
# With the engine's back-off, about a minute.
FIRST_CONTACT_RETRIES = 8
REPEATS_SECONDS = 5


S = TypeVar("S", bound=SourceSettings)


@dataclass
class Examined:
    """A request that has been checked against the source, and of which nothing is evaluated yet."""

    selected: Selected
    step: SourceStep
    effects: list[Effect]
    """What the work changes, where that is known beforehand."""
    warnings: Sequence[str] = ()

    def dealing(self, context: Context[Any]) -> Dealing | None:
        session, sizer = self.selected.session, context.sizer
        with session.transaction():
            return dealing_for(session.connection, self.effects, sizer.most, not sizer.adapts)


class SourceComponent(SelfCommitting[S]):
    """A subclass gives `examine`, or else `selection_for`, and `work_for`."""

    works_in_portions = True
    folded_fields: Sequence[str] = tuple(Limits.base_fields)
    step_type: type[SourceStep] = SourceStep
    can_be_rehearsed = True
    without_receipts = ""
    """A sentence that says how a job can do without receipts, if it can."""

    def rehearsal(self, request: Request, only_counts: bool) -> Request | None:
        if not self.can_be_rehearsed:
            return None
        parameters = {
            **request.parameters,
            "rehearses": self.name,
            # It counts the keys that a take-over would do, but leaves the earlier run as it is.
            "takes_over": request.take_over,
            "only_counts": only_counts or self.one_by_one,
        }
        # Someone is waiting for it.
        return replace(
            request, component="rehearsal", parameters=parameters, priority="high", take_over=None
        )

    def examine(self, context: Context[S]) -> Examined:
        """Refuses whatever is wrong with the request."""
        raise NotImplementedError

    def work_for(self, context: Context[S], step: SourceStep) -> Work:
        raise NotImplementedError

    def selection_for(self, context: Context[S]) -> Selection:
        """Gives the run's only step. Its keys are not selected until they are read."""
        examined = self.examine(context)
        selected, dealing = examined.selected, examined.dealing(context)
        for warning in examined.warnings:
            context.run.note(warning)
        examined.step.tables = [oid for each in examined.effects for oid in each.table.partitions]
        return Selection(
            LABEL,
            _keys_with_notes(context, selected, dealing),
            examined.step,
            selected.key_type.engine_type,
            chunk_size=dealing.chunk_size if dealing else None,
        )

    def prepare_tables(self, context: Context[S], step: SourceStep) -> None:
        """Makes sure, in the caller's transaction, that the tables exist which the run needs."""
        session = Session.of(context)
        own_tables.prepare(
            session.connection, session.source, own_tables.RECEIPTS, self.without_receipts
        )

    def settle_elsewhere(self, session: Session) -> None:
        """Takes back what chunks without a receipt have committed in another database."""

    def hold_if_strained(self, context: Context[S]) -> None:
        strain.check(Session.of(context))

    def next_step(self, context: Context[S]) -> Selection | None:
        keeps_receipts = not context.settings.safe_to_repeat
        if context.run.steps.exists():
            _look_at_the_footprint(Session.of(context))
            if keeps_receipts:
                self._settle_at_the_end(Session.of(context))
            return None
        with first_contact(context):
            selection = self.selection_for(context)
            assert isinstance(selection.details, SourceStep)
            if keeps_receipts and not self._begin_receipts(context, selection.details):
                return None
        return selection

    def process(self, context: Context[S], keys: Keys) -> Result:
        session, sizer = Session.of(context), context.sizer
        if session.is_time_to_look_around(keys.position, sizer.portion(keys.position, keys.size)):
            session.evict()
            self.hold_if_strained(context)
            footprint.look(session, context.details(SourceStep).tables)
        work = context.state(self._work_of_the_step)
        if self.one_by_one:
            return self._do_one(work, keys)
        while True:
            count = sizer.portion(keys.position, keys.size)
            try:
                return _commit(work, keys, partial(_do_portion, work, keys, count))
            except TooSlow:
                sizer.timed_out(keys.position, count)
                context.run.log(
                    f"{count:,} keys met the statement_timeout together, so they are halved.",
                    Event.Level.WARNING,
                    context.attempt.server,
                )

    def wait_for_chunks(self, run: Run, patience: timedelta) -> None:
        with Session(run) as session:
            marker.wait_for_chunks(session, patience)

    def halt(self, run: Run) -> Iterable[tuple[Chunk, Result]]:
        with Session(run) as session:
            session.end_all()
            _look_at_the_footprint(session)
            return [] if session.settings.safe_to_repeat else self._settle(session) or []

    def purge(self, run: Run) -> None:
        ReplicaTarget.objects.filter(run=run).delete()
        if not SourceSettings.of(run).safe_to_repeat:
            with Session(run) as session:
                marker.remove(session)

    def selected_again(self, session: Session, seconds: float) -> Selected | None:
        """Gives the selection as a new run would make it, if its keys can be compared."""
        return None

    def repeats(self, run: Run) -> int | None:
        family = run.last_successor().lineage()
        if not Step.objects.filter(run__in=family).exists():
            return 0
        try:
            with Session(run) as session:
                if not (selected := self.selected_again(session, REPEATS_SECONDS)):
                    return None
                done = takeover.done_in(family, LABEL, selected.key_type.engine_type)
                return comparison.count_done(selected, done, REPEATS_SECONDS) if done else 0
        except (Refusal, Retry, TimeoutError, psycopg.Error, db.Error):
            return None

    def _do_one(self, work: Work, keys: Keys) -> Result:
        """Fails a key whose work outlasts its transaction. Trying again would repeat its call."""
        session, began = work.session, time.monotonic()
        try:
            return _commit(work, keys, partial(_do_portion, work, keys, 1))
        except psycopg.Error:
            limit = idle_limit(session.settings.statement_timeout)
            if not session.connection.closed or time.monotonic() - began < limit:
                raise
        reason = (
            f"It took more than {limit:g} s, so the source ended its transaction. Its call may "
            "have arrived. A longer statement_timeout allows more."
        )
        session.connected()
        return _commit(work, keys, partial(Result, failed={keys[0]: reason}, left=keys.size - 1))

    def _work_of_the_step(self, context: Context[S]) -> Work:
        return self.work_for(context, context.details(self.step_type))

    def _begin_receipts(self, context: Context[S], step: SourceStep) -> bool:
        """Ties the step to its receipts. False if the source shows that nothing is left to do."""
        session = Session.of(context)
        with session.transaction(session.settings.statement_timeout):
            self.prepare_tables(context, step)
            if label := lost_runs.done_already(session):
                session.run.note(
                    "Nothing was changed. The source shows that this process of the chain was done "
                    f"whole after the backup that was restored ({label})."
                )
                return False
            step.staging = marker.create(session)
            chunk_receipts.settle_lineage(session)
            lost_runs.ask_if_any(session)
            session.prove()
        return True

    def _settle(self, session: Session) -> Iterator[tuple[Chunk, Result]] | None:
        return chunk_receipts.settle(session, partial(self.settle_elsewhere, session))

    def _settle_at_the_end(self, session: Session) -> None:
        """Compares the receipts with the marks.

        The engine goes on instead of ending, if this finds chunks that the source has lost.
        """
        if self._settle(session) is None:
            raise marker.gone(session)
        run = session.run
        is_pending = Chunk.objects.pending().filter(step__run=run).exists()
        if not (is_pending or run.failures.filter(kind__in=Failure.FAILED).exists()):
            with session.transaction():
                lost_runs.write_label(session, whole=True)


def require_source(name: str, field: str = "source") -> None:
    """Refuses a request for a source that no server has."""
    if name not in (known := connections.known()):
        raise Refusal(
            f"No server has the data source {quote(name)}. {suggest(name, known)} To add it, set "
            f"{connections.variable(name)} for the workers, and start them again.",
            field,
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


def _keys_with_notes(
    context: Context[Any], selected: Selected, dealing: Dealing | None
) -> Iterator[Keys]:
    context.report("Selecting the keys")
    yield from selected.chunks(context.chunk_size, dealing)
    for note in selected.notes():
        context.run.note(note)


def _commit(work: Work, keys: Keys, do: Callable[[], Result]) -> Result:
    """Does a chunk in a transaction on the source, with a receipt unless the job needs none."""
    if not work.session.settings.safe_to_repeat:
        return chunk_receipts.once(work.session, work.context.step, keys, do, work.needs_snapshot)
    with work.session.work_transaction(work.needs_snapshot):
        return do()


def _do_portion(work: Work, keys: Keys, count: int) -> Result:
    """Does the first so many keys, and leaves the rest for a chunk of their own."""
    context, began = work.context, time.monotonic()
    do = partial(work.do, keys.part(0, count))
    result = footprint.counting_updates(work.connection, context.details(SourceStep).tables, do)
    context.sizer.took(count, time.monotonic() - began, context.settings.statement_timeout)
    return replace(result, left=result.left + keys.size - count)


def _look_at_the_footprint(session: Session) -> None:
    for step in session.run.steps.all():
        footprint.look(session, SourceStep.model_validate(step.context).tables)
