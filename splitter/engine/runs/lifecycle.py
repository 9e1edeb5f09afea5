"""Moves a run from one step to the next, and to its end."""

from typing import Any

from django.db import transaction
from django.db.models import F, Sum
from django.dispatch import Signal

from console.kit.wording import counted
from splitter.engine import component
from splitter.engine.chunks import claims
from splitter.engine.chunks.cutting import create_step
from splitter.engine.context import Context
from splitter.engine.models import Event, Run
from splitter.engine.rules.split import ANY_SERVER
from splitter.engine.runs import stops, wakeups
from splitter.engine.states import OPEN, RETRIABLE, Outcome, RunState, TaskState

run_ended = Signal()
"""Sent with `run`, `done` and `failed`, in the transaction that ends the run."""


@transaction.atomic
def begin_next_step(context: Context[Any]) -> None:
    """Does the planner task's work: selects the next step's keys or, with none, ends the run.

    It is one transaction, so a step is stored whole, and once.
    """
    attempt, run = context.attempt, context.run
    context.prove()
    work = component.of(run)
    if (
        run.max_keys
        and not run.steps.exists()
        and (keys := work.count_keys(context)) > run.max_keys
    ):
        stops.pause_if_too_many(_lock_while_working(run), keys)
        claims.release(attempt, Outcome.HANDED_BACK, TaskState.QUEUED)
        return
    selection = work.next_step(context)
    tasks = create_step(run, selection, context.chunk_size) if selection else []
    run = _lock_while_working(run)
    claims.release(attempt, Outcome.FINISHED, TaskState.SUCCEEDED, crashes=0, retries=0, waiting="")
    if selection is None:
        # The component may have found that some work was lost, and has to be done again.
        if reopened := run.tasks.filter(state__in=OPEN):
            wakeups.wake_on_commit(task.server for task in reopened)
        else:
            end(run)
        return
    total = sum(task.planned for task in tasks)
    Run.objects.filter(pk=run.pk).update(total=F("total") + total)
    split = f"{total:,} selected, {counted(len(tasks), 'task')}"
    run.log(f"{selection.label}: {split}.", server=attempt.server)
    if tasks and run.state == RunState.PLANNING:
        run.move(RunState.QUEUED)
    if tasks and tasks[0].step:
        stops.plan_trial(run, tasks[0].step)
    stops.pause_if_too_many(run, run.total + total)
    wakeups.wake_on_commit(task.server for task in tasks)
    advance(run)


def _lock_while_working(run: Run) -> Run:
    # Out of lock order, or a long selection would block a pause. Whoever holds the run and
    # wants the planner's task has ended this connection first.
    locked = Run.objects.lock(run.pk)
    if not locked.is_working:
        raise claims.Replaced
    return locked


def advance(run: Run) -> None:
    """Calls the planner once no task is open.

    The caller holds the run's lock, or two last tasks would each leave it to the other.
    """
    if not run.tasks.filter(state__in=OPEN).exists():
        run.tasks.filter(step=None).queue()
        wakeups.wake_on_commit([ANY_SERVER])


def end(run: Run) -> None:
    """Works out how the run has ended, and announces that. The caller holds the run's lock."""
    totals = run.tasks.aggregate(done=Sum("done"), failed=Sum("failed"))
    if run.state == RunState.CANCELLING:
        state = RunState.CANCELLED
    elif not (run.error or totals["failed"]):
        state = RunState.SUCCEEDED
    else:
        work = component.self_committing(run)
        saved = totals["done"] or (work and work.has_saved_work(run))
        state = RunState.PARTIAL if saved else RunState.FAILED
    if run.move(state):
        component.of(run).finish(run)
        level = Event.Level.WARNING if state in RETRIABLE else Event.Level.INFO
        run.log(f"{state.label}: {totals['done']:,} done, {totals['failed']:,} failed.", level)
        run_ended.send(Run, run=run, **totals)
