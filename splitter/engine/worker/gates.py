"""What a task passes before each piece of work: the end of a trial, and the run's window."""

from typing import Any

from splitter.engine.chunks import claims
from splitter.engine.context import Context
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.models import Run
from splitter.engine.runs import halting, stops, window


def seconds_to_wait(context: Context[Any]) -> float:
    """Says for how long the task should give up its slot. It pauses a run whose trial is done."""
    run, task = context.run, context.attempt.task
    if task.step_id is None:
        # Finding that nothing is left is no work, and need not wait for the next window.
        last = run.steps.defer("context").last() if run.hours else None
        return 0 if last and last.number >= last.of else window.closed_for(run).total_seconds()
    step = context.step
    if step.pause_at is None and not run.hours:
        return 0
    position = task.chunks.pending().values_list("position", flat=True).first()
    if step.pause_at is not None and (position is None or position >= step.pause_at):
        if stops.is_trial_done(step):
            with brief_transaction():
                locked = Run.objects.lock(run.pk)
                context.prove()
                stops.pause_after_trial(locked, step)
            halting.halt(run.pk)
            raise claims.Replaced
        return stops.BEYOND_THE_TRIAL_SECONDS
    return 0 if position is None else window.closed_for(run).total_seconds()
