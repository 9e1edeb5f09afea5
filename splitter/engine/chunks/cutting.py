"""Freezes a selection as chunks, and deals them to tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any, Literal

from django.core.exceptions import EmptyResultSet
from django.db.models import QuerySet, Sum
from pydantic import BaseModel

from console.kit import sql
from splitter.engine.chunks import takeover
from splitter.engine.db import prepared
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Run, Server, Step, Task
from splitter.engine.rules.split import Share, place, split

# Cuts a query's distinct keys into sorted arrays, without their passing through Python.
CUT = """
    SELECT min(position), count(*), array_agg(key ORDER BY position)::text
    FROM (SELECT key, row_number() OVER (ORDER BY key) - 1 AS position
          FROM (SELECT DISTINCT key FROM ({query}) AS selected (key) WHERE key IS NOT NULL) AS once
         ) AS numbered
    GROUP BY position / {size}
"""
# Cuts a step's chunks anew without the keys that are done. The others keep their order.
WITHOUT_THE_DONE = """
    WITH removed AS (DELETE FROM engine_chunk WHERE step_id = %s RETURNING position, literal),
    undone AS (
        SELECT key, row_number() OVER (ORDER BY min(place)) - 1 AS position
        FROM (SELECT key, position + number
              FROM removed, unnest(literal::{type}[]) WITH ORDINALITY AS each (key, number)
              UNION ALL SELECT key, 0 FROM ({done}) AS done (key)) AS keys (key, place)
        GROUP BY key HAVING min(place) > 0)
    INSERT INTO engine_chunk (step_id, position, size, literal)
    SELECT %s, min(position), count(*), array_agg(key ORDER BY position)::text
    FROM undone GROUP BY position / {size}
"""
COLUMNS = "engine_chunk (step_id, position, size, literal)"
CHUNKS_AT_ONCE, KEYS_AT_ONCE = 100, 10_000


@dataclass
class Selection:
    """A step's keys, and the details that `process` finds in its context.

    `keys` is a query of one column, or distinct keys in the order of their work, cut to
    `context.chunk_size`.
    """

    label: str
    keys: QuerySet[Any, Any] | Iterable[Keys]
    details: BaseModel | None = None
    key_type: str = "bigint"
    chunk_size: int | None = None
    """Set it where a chunk's size has a meaning that neither a job nor a rate limit may change."""
    split: Literal["by rows", "by keys", "in order"] = "by rows"
    """By keys, each is worth a task whatever the threshold. In order, there is one task."""
    of: int = 1
    """How many steps the run will have, if that is known. Each is an equal part of its percent."""
    subject: str = ""
    """What the keys stand for, where the label may change or does not say. A take-over leaves out
    the keys that earlier steps of the same subject have done."""


def create_step(run: Run, selection: Selection, chunk_size: int) -> list[Task]:
    """Stores the selection's keys, and returns the tasks that share them."""
    step = Step.objects.create(
        run=run,
        number=run.steps.count() + 1,
        of=selection.of,
        label=selection.label[:200],
        subject=selection.subject or selection.label[:200],
        context=selection.details.model_dump(mode="json") if selection.details else {},
        key_type=selection.key_type,
        chunk_size=selection.chunk_size or chunk_size,
    )
    if isinstance(selection.keys, QuerySet):
        _store_query(step, selection.keys)
    else:
        _store_batches(step, selection.keys)
    _leave_out_what_is_done(step)
    step.total = step.chunks.aggregate(total=Sum("size", default=0))["total"]
    step.save(update_fields=["total"])
    layout = {
        "by rows": run.layout,
        "by keys": replace(run.layout, threshold=0, minimum_batch_size=1),
        "in order": replace(run.layout, threshold=step.total),
    }[selection.split]
    placement = place(layout, Server.objects.candidates(run.needs))
    shares = split(step.total, layout, placement.places)
    if shares:
        run.log_placement(placement)
    return _deal(step, shares)


def _store_query(step: Step, keys: QuerySet[Any, Any]) -> None:
    selected = keys.query.clone()
    selected.clear_ordering()  # It stays where a slice or a DISTINCT ON depends on it.
    try:
        query, parameters = selected.sql_with_params()
    except EmptyResultSet:
        return
    cut = CUT.format(query=query, size=step.chunk_size)
    sql.execute(f"INSERT INTO {COLUMNS} SELECT %s, * FROM ({cut}) AS cut", [step.pk, *parameters])


def _store_batches(step: Step, batches: Iterable[Keys]) -> None:
    # Not COPY: whatever yields the batches may be reading from this same connection.
    position = stored = 0
    rows: list[list[object]] = []
    for keys in filter(None, batches):
        rows.append([step.pk, position, keys.size, keys.literal])
        position += keys.size
        if len(rows) == CHUNKS_AT_ONCE or position - stored >= KEYS_AT_ONCE:
            _insert(rows)
            rows, stored = [], position
    if rows:
        _insert(rows)


def _insert(rows: list[list[object]]) -> None:
    places = ", ".join(["(%s, %s, %s, %s)"] * len(rows))
    prepared.execute(f"INSERT INTO {COLUMNS} VALUES {places}", list(chain(*rows)))


def _leave_out_what_is_done(step: Step) -> None:
    if not (done := takeover.done_before(step.run, step.subject, step.key_type)):
        return
    query = WITHOUT_THE_DONE.format(type=step.key_type, done=done.sql, size=step.chunk_size)
    sql.execute(query, [step.pk, *done.params, step.pk])


def _deal(step: Step, shares: Sequence[Share]) -> list[Task]:
    tasks = Task.objects.bulk_create(
        Task(run=step.run, step=step, server=share.server, planned=share.planned)
        for share in shares
    )
    starts = list(accumulate((share.planned for share in shares), initial=0))
    for start in starts[1:-1]:
        divide_at(step, start)
    sql.execute(
        """UPDATE engine_chunk SET task_id = (%s::bigint[])[width_bucket(position, %s::bigint[])]
           WHERE step_id = %s""",
        [[task.pk for task in tasks], starts, step.pk],
    )
    return tasks


def divide_at(step: Step, position: int) -> None:
    """Makes a chunk of a new step begin at this position."""
    chunk = step.chunks.filter(position__lte=position).latest("position")
    if chunk.position < position:
        divide(chunk, position - chunk.position, step.key_type)


def divide(chunk: Chunk, size: int, key_type: str) -> None:
    """Leaves the chunk its first `size` keys, and makes a new chunk of the rest."""
    keys = chunk.keys(key_type)
    rest = keys.part(size)
    chunk.literal, chunk.size = keys.part(0, size).literal, size
    chunk.save(update_fields=["literal", "size"])
    Chunk.objects.create(
        step_id=chunk.step_id,
        task_id=chunk.task_id,
        position=rest.position,
        round=rest.round,
        size=rest.size,
        literal=rest.literal,
    )
