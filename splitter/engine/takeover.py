"""A corrected request takes over the keys that an earlier run left undone."""

from django.db.models.expressions import RawSQL

from console.kit.refusal import Refusal
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.states import RETRIABLE, RunState

# The keys of a step that were never tried, and those that failed.
UNDONE = """
    SELECT unnest(literal::{type}[]) FROM engine_chunk WHERE step_id = %s AND finished_at IS NULL
    UNION ALL
    SELECT key::{type} FROM engine_failure JOIN engine_chunk chunk ON chunk.id = chunk_id
    WHERE step_id = %s
"""


def done_by(step: Step) -> RawSQL:
    """The keys that the step did."""
    staged = f"SELECT unnest(literal::{step.key_type}[]) FROM engine_chunk WHERE step_id = %s"
    return RawSQL(f"{staged} EXCEPT ({UNDONE.format(type=step.key_type)})", [step.pk] * 3)


def obstacle(run: Run) -> str:
    if run.state not in RETRIABLE | {RunState.CANCELLED}:
        return f"{run} is {run.state}. Only a cancelled, partial or failed run can be taken over."
    if run.purged:
        return f"{run} is past its retention period: its keys are no longer known."
    return f"{run} has already been taken over." if run.is_taken_over else ""


def claim(request: Request) -> Run:
    assert request.take_over
    try:
        earlier = Run.objects.lock(request.take_over)
    except Run.DoesNotExist:
        raise Refusal(f"There is no run {request.take_over}.", "take_over") from None
    if problem := obstacle(earlier):
        raise Refusal(problem, "take_over")
    if earlier.component_name != request.component:
        raise Refusal(f"{earlier} used the component {earlier.component_name}.", "take_over")
    earlier.note("A corrected request has taken over the keys that this run left undone.")
    return earlier


def left_undone(run: Run, label: str, key_type: str) -> RawSQL | None:
    """The only keys that this step may take, or None if no earlier run staged its like."""
    earlier = run.takes_over
    while earlier:
        if step := Step.objects.filter(run=earlier, label=label).last():
            if step.key_type != key_type:
                raise Refusal(f"{earlier} had keys of type {step.key_type}, not {key_type}.")
            return RawSQL(UNDONE.format(type=key_type), [step.pk, step.pk])
        earlier = earlier.takes_over
    return None
