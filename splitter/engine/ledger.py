"""Records what became of a chunk's keys."""

import json
from collections import Counter
from collections.abc import Mapping

from django.db.models import F

from splitter.engine import prepared
from splitter.engine.component import Result
from splitter.engine.database import brief_transaction
from splitter.engine.models import Chunk, Failure, Run, Step, Task
from splitter.engine.models.log import storable
from splitter.engine.staging import divide
from splitter.engine.states import TaskState

# Marks a chunk that is still pending, and adds it to its task's progress.
MARK = """
    WITH marked AS (
        UPDATE engine_chunk
        SET task_id = %(task)s, done = %(done)s, failed = %(failed)s,
            finished_at = statement_timestamp()
        WHERE id = %(chunk)s AND finished_at IS NULL RETURNING id)
    UPDATE engine_task
    SET done = done + %(done)s, failed = failed + %(failed)s, counters = %(counters)s,
        retries = 0, waiting = ''
    WHERE id = %(task)s AND EXISTS (TABLE marked)
"""


def record(
    step: Step, task: Task, chunk: Chunk, result: Result, kind: Failure.Kind = Failure.Kind.ROW
) -> None:
    """The caller holds the task's lock, in the transaction that did the work."""
    failed = len(result.failed)
    done = chunk.size - result.left - failed
    counters = Counter(task.counters)
    counters.update(result.counters)
    values = {"done": done, "failed": failed, "counters": json.dumps(counters)}
    if not prepared.execute(MARK, {"task": task.pk, "chunk": chunk.pk, **values}).rowcount:
        return  # Not atomic, and another task has marked it.
    if result.left:
        chunk.task = task
        divide(chunk, chunk.size - result.left, step.key_type)
    if result.failed:
        labels = step.run.component.describe(step, list(result.failed))
        Failure.objects.bulk_create(
            Failure(
                run=step.run,
                chunk=chunk,
                kind=kind,
                key=key,
                label=labels.get(key, key),
                error=storable(error),
            )
            for key, error in result.failed.items()
        )
    if result.skipped:
        list_skipped(step.run, result.skipped)


def correct(chunk: Chunk, result: Result) -> None:
    """Not atomic: a chunk that was given up for killing its process had committed after all."""
    with brief_transaction():
        task = Task.objects.select_for_update(no_key=True, of=["self"]).get(chunks=chunk)
        if not chunk.failures.filter(kind=Failure.Kind.CHUNK).delete()[0]:
            return
        Chunk.objects.filter(pk=chunk.pk).update(finished_at=None)
        Task.objects.filter(pk=task.pk).update(failed=F("failed") - chunk.size)
        record(chunk.step, task, chunk, result)
        cleared = Task.objects.filter(pk=task.pk, state=TaskState.FAILED, failed=0)
        cleared.update(state=TaskState.SUCCEEDED)
        chunk.step.run.log(f"The chunk of {chunk} had been saved after all.")


def list_skipped(run: Run, reasons: Mapping[str, str]) -> None:
    Failure.objects.bulk_create(
        (
            Failure(run=run, kind=Failure.Kind.SKIPPED, label=label, error=storable(reason))
            for label, reason in reasons.items()
        ),
        batch_size=5000,
    )


def allowance(run: Run) -> int | None:
    """How many more rows may fail. A chunk that killed its process blames no row."""
    if run.failure_limit is None:
        return None
    return run.failure_limit - run.failures.filter(kind=Failure.Kind.ROW).count()
