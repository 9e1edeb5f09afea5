"""A task's work: one chunk after another, until none is left."""

from functools import partial

from django.db import transaction

from splitter.engine.chunks import claims, results
from splitter.engine.chunks.bad_rows import isolate
from splitter.engine.component import Result
from splitter.engine.db import prepared
from splitter.engine.db.sessions import brief_transaction, checked_savepoint
from splitter.engine.models import Attempt, Chunk, Run, Step
from splitter.engine.runs import halting, lifecycle
from splitter.engine.states import Outcome, TaskState
from splitter.engine.worker import fairness

# The next chunk of a task that the attempt still holds.
NEXT_CHUNK = f"""
    SELECT * FROM engine_chunk
    WHERE task_id = %(task)s AND finished_at IS NULL AND EXISTS ({claims.HELD})
    ORDER BY round, position LIMIT 1
"""


def next_chunk(attempt: Attempt, lock: bool) -> Chunk | None:
    query = NEXT_CHUNK + " FOR NO KEY UPDATE" * lock
    return prepared.first(Chunk, query, claims.identity(attempt))


def process_chunk(attempt: Attempt, step: Step) -> bool:
    """False when the attempt finds no chunk to do."""
    result = _atomically(attempt, step) if step.run.component.atomic else _apart(attempt, step)
    if result and result.failed:
        _enforce_failure_limit(step.run)
    return result is not None


def finish(attempt: Attempt) -> bool:
    """False when the task has found more to do."""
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
def _atomically(attempt: Attempt, step: Step) -> Result | None:
    task = claims.prove(attempt)
    if not (chunk := next_chunk(attempt, lock=True)):
        return None
    keys, work = chunk.keys(step.key_type), partial(step.run.component.process, step)
    result = isolate(keys, work, checked_savepoint, partial(results.allowance, step.run, keys))
    results.record(step, task, chunk, result)
    return result


def _apart(attempt: Attempt, step: Step) -> Result | None:
    if not (chunk := next_chunk(attempt, lock=False)):
        return None
    result = step.run.component.process(step, chunk.keys(step.key_type))
    with transaction.atomic():
        results.record(step, claims.prove(attempt), chunk, result)
    return result


def _enforce_failure_limit(run: Run) -> None:
    limit, blamed = results.failure_count(run)
    if limit is not None and blamed >= limit:
        halting.stop(run.pk, f"Stopped at its limit of {limit:,} failed rows.")
        raise claims.Replaced
