"""The pauses that a job asks for: at a selection that is too large, and after a trial.

Each happens once. The run then goes on like any that was paused.
"""

from datetime import timedelta

from django.db.models import Sum
from django.db.models.functions import Now
from django.dispatch import Signal

from console.kit.wording import counted
from splitter.engine import component
from splitter.engine.chunks.cutting import divide_at
from splitter.engine.models import Run, Step
from splitter.engine.rules import trial
from splitter.engine.states import RunState
from splitter.engine.timing import HEARTBEAT

needs_a_person = Signal()
"""Sent with `run` and `reason`, in the transaction that makes the run wait for someone."""

# A task whose keys lie beyond the trial looks again only in case it has inherited some that do not.
BEYOND_THE_TRIAL_SECONDS = HEARTBEAT * 15


def pause_if_too_many(run: Run, keys: int) -> bool:
    """The caller holds the run's lock, and halts it after the commit."""
    if run.max_keys is None or keys <= run.max_keys:
        return False
    reason = (
        f"It selected {_keys(run, keys)}, more than its max_keys of {run.max_keys:,}, and paused."
    )
    # The limit stays until it is resumed, so that a corrected request is held to it too.
    _pause(run, reason, is_past_max_keys=True)
    return True


def plan_trial(run: Run, step: Step) -> None:
    """Notes where the trial ends, if that is in this new step. `run.total` is without the step."""
    if not (run.pause_after and step.total):
        return
    # A share is counted from the first step that has keys, because later ones have no size yet.
    keys = trial.keys_of(run.pause_after, step.total)
    Run.objects.filter(pk=run.pk).update(pause_after=str(keys))
    if (position := keys - run.total) < step.total:
        divide_at(step, position)
        Step.objects.filter(pk=step.pk).update(pause_at=position)
        trying = step.chunks.filter(position__lt=position).values("task")
        later = Now() + timedelta(seconds=BEYOND_THE_TRIAL_SECONDS)
        step.tasks.exclude(pk__in=trying).update(ready_at=later if position else Now())


def is_trial_done(step: Step) -> bool:
    """A key that has failed has been tried."""
    return not step.chunks.pending().filter(round=0, position__lt=step.pause_at).exists()


def pause_after_trial(run: Run, step: Step) -> None:
    """The caller holds the run's lock, and halts it after the commit."""
    if Step.objects.filter(pk=step.pk).exclude(pause_at=None).update(pause_at=None):
        reason = f"It paused after its trial of {_keys(run, int(run.pause_after))}."
        if failed := run.tasks.aggregate(failed=Sum("failed", default=0))["failed"]:
            reason += f" Of those, {failed:,} failed."
        _pause(run, reason, pause_after="")


def _pause(run: Run, reason: str, **changes: object) -> None:
    run.move(RunState.PAUSING, **changes)
    run.note(reason)
    needs_a_person.send(Run, run=run, reason=f"{reason} Resume it, or cancel it.")


def _keys(run: Run, count: int) -> str:
    return counted(count, component.of(run).unit.removesuffix("s"))
