"""Moves a run from one step to the next, and to its end."""

from django.db import transaction
from django.db.models import F, Sum
from django.db.models.functions import Now

from console.kit.wording import counted
from splitter.engine.chunks import claims
from splitter.engine.chunks.cutting import stage
from splitter.engine.models import Attempt, Event, Run
from splitter.engine.rules.split import ANY_SERVER
from splitter.engine.runs import wakeups
from splitter.engine.runs.signals import run_ended
from splitter.engine.states import OPEN, RETRIABLE, Outcome, RunState, TaskState


@transaction.atomic
def plan(attempt: Attempt) -> None:
    """The planner's work. It is one transaction, so a step is staged whole, and once."""
    claims.prove(attempt)
    run = Run.objects.get(pk=attempt.task.run_id)
    selection = run.component.next_step(run)
    tasks = stage(run, selection) if selection else []
    # Out of lock order, or a long selection would block a pause. Whoever holds the run and
    # wants this task has ended this connection first.
    if not Run.objects.lock(run.pk).is_working:
        raise claims.Replaced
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
    wakeups.wake_on_commit(task.server for task in tasks)
    advance(run)


def advance(run: Run) -> None:
    """Calls the planner once no task is open.

    The caller holds the run's lock, or two last tasks would each leave it to the other.
    """
    if not run.tasks.filter(state__in=OPEN).exists():
        run.tasks.filter(step=None).update(state=TaskState.QUEUED, ready_at=Now())
        wakeups.wake_on_commit([ANY_SERVER])


def end(run: Run) -> None:
    """The caller holds the run's lock."""
    totals = run.tasks.aggregate(done=Sum("done"), failed=Sum("failed"))
    if run.state == RunState.CANCELLING:
        state = RunState.CANCELLED
    elif not (run.error or totals["failed"]):
        state = RunState.SUCCEEDED
    else:
        saved = totals["done"] or run.component.saved_some(run)
        state = RunState.PARTIAL if saved else RunState.FAILED
    if run.move(state):
        run.component.finish(run)
        level = Event.Level.WARNING if state in RETRIABLE else Event.Level.INFO
        run.log(f"{state.label}: {totals['done']:,} done, {totals['failed']:,} failed.", level)
        run_ended.send(Run, run=run, **totals)
