"""Does one chunk of a task, and commits it with its done mark."""

from functools import partial
from typing import Any

from django.db import transaction

from splitter.engine import component
from splitter.engine.chunks import bad_rows, claims, results
from splitter.engine.component import Result
from splitter.engine.context import Context
from splitter.engine.db import prepared
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.models import Attempt, Chunk, Run
from splitter.engine.runs import halting, lifecycle
from splitter.engine.states import Outcome, TaskState
from splitter.engine.worker import fairness

# The next chunk of a task that the attempt still holds.
NEXT_CHUNK = f"""
    SELECT * FROM engine_chunk
    WHERE task_id = %(task)s AND finished_at IS NULL AND EXISTS ({claims.HELD})
    ORDER BY round, position LIMIT 1
"""
LOCK_NEXT_CHUNK = f"{NEXT_CHUNK} FOR NO KEY UPDATE"


def do_next_chunk(context: Context[Any]) -> bool:
    """Does the task's next chunk. Returns False if it has none."""
    work = component.self_committing(context.run)
    if work and not work.is_marked_with_its_work:
        result = _work_then_mark(context)
    else:
        result = _work_and_mark_together(context)
    if result and result.failed:
        _enforce_failure_limit(context.run)
    return result is not None


def finish_task(attempt: Attempt) -> bool:
    """Closes a task that has no chunk left. Returns False if it has found more to do instead."""
    with brief_transaction():
        if fairness.take_from_slowest(claims.prove(attempt)):
            return False
    with brief_transaction():
        run = Run.objects.lock(attempt.task.run_id)
        task = claims.prove(attempt)
        if task.chunks.pending().exists():
            return False  # It has just inherited a lost server's chunks.
        state = TaskState.FAILED if task.failed else TaskState.SUCCEEDED
        claims.release(attempt, Outcome.FINISHED, state, waiting="")
        lifecycle.advance(run)
    return True


@transaction.atomic
def _work_and_mark_together(context: Context[Any]) -> Result | None:
    step, work, task = context.step, component.of(context.run), context.prove()
    if not (chunk := prepared.first(Chunk, LOCK_NEXT_CHUNK, claims.query_values(context.attempt))):
        return None
    keys, process = chunk.keys(step.key_type), partial(work.process, context)
    isolates_by_itself = component.self_committing(context.run)
    result = process(keys) if isolates_by_itself else context.isolate(keys, process)
    results.record(step, task, chunk, result, work.describe)
    return result


def _work_then_mark(context: Context[Any]) -> Result | None:
    step, work = context.step, component.of(context.run)
    if not (chunk := prepared.first(Chunk, NEXT_CHUNK, claims.query_values(context.attempt))):
        return None
    result = work.process(context, chunk.keys(step.key_type))
    with transaction.atomic():
        results.record(step, context.prove(), chunk, result, work.describe)
    return result


def _enforce_failure_limit(run: Run) -> None:
    limit, blamed = bad_rows.failure_count(run)
    if limit is not None and blamed >= limit:
        halting.stop(run.pk, f"Stopped at its limit of {limit:,} failed rows.")
        raise claims.Replaced
