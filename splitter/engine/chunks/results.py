"""Records what became of a chunk's keys."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.db.models import F
from django.db.models.functions import Now

from console.kit.sql import storable
from console.kit.wording import counted
from splitter.engine.chunks.cutting import divide
from splitter.engine.chunks.outcome import Result
from splitter.engine.db import prepared
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Event, Failure, Run, Step, Task
from splitter.engine.states import OPEN, RunState, TaskState

Describe = Callable[[Step, list[Any]], Mapping[Any, str]]
"""Gives the ids by which the user knows some keys."""

# Marks a chunk that is still pending, and adds it to its task's progress.
MARK = """
    WITH marked AS (
        UPDATE engine_chunk
        SET task_id = %(task)s, done = %(done)s, failed = %(failed)s,
            finished_at = statement_timestamp()
        WHERE id = %(chunk)s AND finished_at IS NULL RETURNING id)
    UPDATE engine_task
    SET done = done + %(done)s, failed = failed + %(failed)s, blamed = blamed + %(blamed)s,
        counters = %(counters)s, retries = 0, waiting = ''
    WHERE id = %(task)s AND EXISTS (TABLE marked)
"""
UNMATCHED = "It no longer matched the selection, and was left alone."
LIST_UNMATCHED = """
    INSERT INTO engine_failure (run_id, chunk_id, kind, key, label, error)
    SELECT %s, %s, 'unmatched', key, label, %s
    FROM unnest(%s::text[], %s::text[]) AS each (key, label)
"""


def record(
    step: Step,
    task: Task,
    chunk: Chunk,
    result: Result,
    describe: Describe,
    kind: Failure.Kind = Failure.Kind.ROW,
) -> None:
    """Marks the chunk done, adds it to its task's progress, and lists the keys that were not done.

    The caller holds the task's lock, in the transaction that did the work.
    """
    failed = len(result.failed)
    done = chunk.size - result.left - failed
    counters = Counter(task.counters)
    counters.update(result.all_counters)
    # A chunk that killed its process blames no row, and a row that fails again was counted before.
    blamed = failed if kind == Failure.Kind.ROW and not chunk.round else 0
    values = {"done": done, "failed": failed, "blamed": blamed, "counters": json.dumps(counters)}
    if not prepared.execute(MARK, {"task": task.pk, "chunk": chunk.pk, **values}).rowcount:
        # A component that commits by itself holds no lock on its chunk. So a task that took the
        # chunk over meanwhile may have marked it first.
        return
    if result.left:
        chunk.task = task
        divide(chunk, chunk.size - result.left, step.key_type)
    if result.failed:
        labels = describe(step, list(result.failed))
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
        list_skipped(step.run, result.skipped, chunk)
    if result.unmatched:
        described = describe(step, result.unmatched)
        labels = {str(key): label for key, label in described.items()}
        names = [labels.get(key, key) for key in result.unmatched]
        listed = [Keys.of(result.unmatched).literal, Keys.of(names).literal]
        prepared.execute(LIST_UNMATCHED, [step.run_id, chunk.pk, UNMATCHED, *listed])


def correct(chunk: Chunk, result: Result) -> None:
    """Records the real result of a chunk that was given up for killing its process.

    A component that commits by itself may find that the chunk had been saved after all.
    """
    with brief_transaction():
        task = Task.objects.select_for_update(no_key=True, of=["self"]).get(chunks=chunk)
        if not chunk.failures.filter(kind=Failure.Kind.CHUNK).delete()[0]:
            return
        Chunk.objects.filter(pk=chunk.pk).update(finished_at=None)
        Task.objects.filter(pk=task.pk).update(failed=F("failed") - chunk.size)
        record(chunk.step, task, chunk, result, lambda step, keys: {})
        cleared = Task.objects.filter(pk=task.pk, state=TaskState.FAILED, failed=0)
        cleared.move(TaskState.SUCCEEDED)
        chunk.step.run.log(f"The chunk of {chunk} had been saved after all.")


def take_back(run: Run, lost: Iterable[Chunk], kept: Mapping[int, Mapping[str, int]]) -> None:
    """Makes chunks pending again whose work another database has lost, in a failover.

    `kept` has each task's counters from the chunks that were not lost.
    """
    with brief_transaction():
        now = Run.objects.lock(run.pk)
        if now.epoch != run.epoch or now.state == RunState.PAUSED:
            return  # Another process has settled it since.
        rows = sum(_make_pending(chunk) for chunk in lost)
        for task in run.tasks.exclude(step=None):
            Task.objects.filter(pk=task.pk).update(counters=kept.get(task.pk, {}))
        with_work = Chunk.objects.pending().filter(step__run=run).values("task")
        run.tasks.filter(pk__in=with_work).exclude(state__in=OPEN).move(
            TaskState.CANCELLED if now.ended_at else TaskState.QUEUED, ready_at=Now()
        )
        if rows:
            loss = f"The source has lost the committed work on {counted(rows, 'key')}"
            run.log(f"{loss}, as in a failover. They count as not done.", Event.Level.NOTE)


def _make_pending(lost: Chunk) -> int:
    """Returns how many keys it has. Those that a retry has moved to a later round stay there."""
    chunk = Chunk.objects.exclude(finished_at=None).filter(pk=lost.pk).first()
    if chunk is None or not chunk.done + chunk.failed:
        return 0
    keys = chunk.keys(chunk.step.key_type)
    if chunk.done + chunk.failed < chunk.size:
        retries = chunk.step.chunks.filter(round__gt=chunk.round)
        keys = keys.without([str(key) for each in retries for key in each.keys(keys.type)])
    blamed = 0 if chunk.round else chunk.failures.filter(kind=Failure.Kind.ROW).count()
    Task.objects.filter(chunks=chunk).update(
        done=F("done") - chunk.done, failed=F("failed") - chunk.failed, blamed=F("blamed") - blamed
    )
    chunk.failures.all().delete()
    Chunk.objects.filter(pk=chunk.pk).update(
        literal=keys.literal, size=keys.size, done=0, failed=0, finished_at=None
    )
    return keys.size


def list_skipped(run: Run, reasons: Mapping[str, str], chunk: Chunk | None = None) -> None:
    Failure.objects.bulk_create(
        (
            Failure(
                run=run, chunk=chunk, kind=Failure.Kind.SKIPPED, label=label, error=storable(reason)
            )
            for label, reason in reasons.items()
        ),
        batch_size=5000,
    )
