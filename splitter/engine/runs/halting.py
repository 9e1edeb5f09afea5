"""Brings a run to rest after a pause, a cancel or an error, so that nothing more commits."""

from contextlib import suppress

from django.db import OperationalError, transaction
from django.db.models.functions import Now

from console.kit import sql
from console.kit.sql import storable
from splitter.engine import component
from splitter.engine.chunks import results
from splitter.engine.component import offered_here, registry
from splitter.engine.db.sessions import brief_transaction, end_connections
from splitter.engine.models import Attempt, Event, Run, Server
from splitter.engine.runs import lifecycle
from splitter.engine.states import OPEN, Outcome, RunState, TaskState
from splitter.engine.timing import DEAD_AFTER


def stop(run_id: int, error: str, asks: bool = False) -> None:
    """Ends the run early, and keeps the keys that are left for a retry.

    With `asks`, the error is a question, and the retry needs a confirmation.
    """
    with brief_transaction():
        run = Run.objects.working().filter(pk=run_id)
        if run.update(error=storable(error) or "Failed.", asks=asks):
            Run(pk=run_id).log(error, Event.Level.ERROR)
    halt(run_id)


def halt(run_id: int) -> None:
    """Cuts off the attempts of a run that is to halt, and then marks it paused or ended.

    It is safe to call from anywhere, twice, or at once. Every server keeps trying until one can.
    """
    run = Run.objects.halting().filter(pk=run_id).first()
    if run is None:
        return
    attempts = Attempt.objects.filter(task__run=run, ended_at=None)
    if component.of(run).one_by_one:
        _let_keys_in_hand_finish(run)
    end_connections([attempt.tag for attempt in attempts.only("pk")])
    elsewhere = component.self_committing(run) if run.steps.exists() else None
    if (elsewhere or _known_only_to_others(run)) and not {*run.needs} <= {*offered_here()}:
        return
    unmarked = elsewhere.halt(run) if elsewhere else []
    with brief_transaction():
        Run.objects.lock(run_id)
        # Resumed and halted again meanwhile, it would have work that we have not cut off.
        run = Run.objects.halting().filter(pk=run_id, epoch=run.epoch).first()
        if run is None:
            return
        pausing = run.state == RunState.PAUSING
        run.tasks.filter(state__in=OPEN).move(
            TaskState.PAUSED if pausing else TaskState.CANCELLED, waiting=""
        )
        attempts.update(ended_at=Now(), outcome=Outcome.HALTED)
        for chunk, result in unmarked:
            task = run.tasks.get(chunks=chunk)
            results.record(chunk.step, task, chunk, result, component.of(run).describe)
        if pausing:
            run.move(RunState.PAUSED)
            run.log("Paused.")
        else:
            lifecycle.end(run)


def _let_keys_in_hand_finish(run: Run) -> None:
    """Waits a while for calls to the outside, which a rollback would not take back."""
    if not run.steps.exists():
        return
    if work := component.self_committing(run):
        if {*run.needs} <= {*offered_here()}:
            work.wait_for_chunks(run, DEAD_AFTER)
        return
    with suppress(OperationalError), transaction.atomic():
        sql.execute(
            "SELECT set_config('lock_timeout', %s, true)", [f"{DEAD_AFTER.total_seconds():g}s"]
        )
        list(run.tasks.filter(state=TaskState.RUNNING).select_for_update(no_key=True))


def _known_only_to_others(run: Run) -> bool:
    """Says whether only other servers have the run's component.

    Without its module, this process cannot tell whether the component commits by itself.
    """
    unknown = run.component_name not in registry and run.steps.exists()
    return unknown and Server.objects.filter(offers__contains=run.needs).exists()
