"""A corrected request takes over a run: it does the selected keys that no earlier run has done."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from django.db.models import Sum
from django.db.models.expressions import RawSQL

from console.kit.refusal import Refusal
from splitter.engine.models import Run, Step, Task
from splitter.engine.request import Request
from splitter.engine.states import STOPPED_SHORT

# The keys of a step that were never tried, and those that failed.
UNDONE = """
    SELECT unnest(literal::{type}[]) FROM engine_chunk WHERE step_id = %s AND finished_at IS NULL
    UNION ALL
    SELECT key::{type} FROM engine_failure JOIN engine_chunk chunk ON chunk.id = chunk_id
    WHERE step_id = %s AND kind IN ('row', 'chunk')
"""
# The keys of a step that were left alone, because they no longer matched.
UNMATCHED = """
    SELECT key::{type} FROM engine_failure JOIN engine_chunk chunk ON chunk.id = chunk_id
    WHERE step_id = %s AND kind = 'unmatched'
"""
FINISHED = """
    SELECT unnest(literal::{type}[]) FROM engine_chunk
    WHERE step_id = %s AND finished_at > coalesce(%s::timestamptz, '-infinity')
"""


class Impossible(Refusal):
    """The run cannot be taken over, or not by this request."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "take_over")


def undone_by(step: Step) -> RawSQL:
    """Selects the keys that a resume or a retry would do."""
    return RawSQL(UNDONE.format(type=step.key_type), [step.pk, step.pk])


def done_by(step: Step, since: datetime | None = None) -> RawSQL:
    """Selects the keys that the step has done."""
    query = f"({FINISHED}) EXCEPT ({UNDONE}) EXCEPT ({UNMATCHED})".format(type=step.key_type)
    return RawSQL(query, [step.pk, since, step.pk, step.pk, step.pk])


def done_in(runs: Iterable[Run], subject: str, key_type: str) -> RawSQL | None:
    """Selects the keys of this subject that the runs have done. None if they have no such step."""
    parts = []
    for step in Step.objects.filter(run__in=runs, subject=subject).defer("context"):
        if step.key_type != key_type:
            raise Refusal(f"Run {step.run_id} had keys of type {step.key_type}, not {key_type}.")
        parts.append(done_by(step))
    if not parts:
        return None
    query = " UNION ALL ".join(f"({part.sql})" for part in parts)
    return RawSQL(query, [value for part in parts for value in part.params])


def done_before(run: Run, subject: str, key_type: str) -> RawSQL | None:
    """Selects the keys that a step of this run must leave out, if it takes over any."""
    return done_in(run.lineage()[1:], subject, key_type)


def count_done(runs: Iterable[Run]) -> int:
    return int(Task.objects.filter(run__in=runs).aggregate(done=Sum("done", default=0))["done"])


def obstacle(run: Run) -> str:
    if run.state not in STOPPED_SHORT:
        return f"{run} is {run.state}. Only a cancelled, partial or failed run can be taken over."
    if run.purged:
        return f"{run} is past its retention period: its keys are no longer known."
    return f"{run} has already been taken over." if run.is_taken_over else ""


def find(number: int) -> Run:
    """Finds the run of this number, if it can be taken over."""
    if not (earlier := Run.objects.filter(pk=number).first()):
        raise Impossible(f"There is no run {number}.")
    if problem := obstacle(earlier):
        raise Impossible(problem)
    return earlier


def claim(request: Request) -> Run:
    assert request.take_over
    with suppress(Run.DoesNotExist):
        Run.objects.lock(request.take_over)
    earlier = find(request.take_over)
    if earlier.component_name != request.component:
        raise Impossible(f"{earlier} used the component {earlier.component_name}.")
    earlier.note("A corrected request has taken over the keys that this run left undone.")
    return earlier
