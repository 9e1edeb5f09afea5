"""Keeps all tasks of a run, on all servers, within its rate limit."""

import time
from datetime import timedelta
from typing import Any

from django.db.models import F
from django.db.models.functions import Greatest, Now

from splitter.engine import component
from splitter.engine.chunks.cutting import divide
from splitter.engine.context import Context
from splitter.engine.db import prepared
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.models import Run
from splitter.engine.timing import TICK

RATE_LIMIT = "SELECT rate_limit FROM engine_run WHERE id = %s"


class Throttle:
    def __init__(self) -> None:
        self.unlimited_until = time.monotonic()

    def holds_back(self, context: Context[Any]) -> bool:
        """Books time for the task's next chunk, or says that it must wait."""
        if time.monotonic() < self.unlimited_until:
            return False
        ((limit,),) = prepared.execute(RATE_LIMIT, [context.run.pk])
        context.sizer.rate_limit = limit
        if not limit:
            self.unlimited_until = time.monotonic() + TICK / 4
            return False
        rows = _next_portion(context, limit)
        return bool(rows) and not book_rate(context.run.pk, limit, rows)


def _next_portion(context: Context[Any], limit: int) -> int:
    """Cuts the task's next chunk down to a second's worth, so that the pace is even."""
    step, work = context.step, component.self_committing(context.run)
    # A component that commits by itself may have committed the whole chunk already. And where a
    # step has chosen a size of its own, that size has a meaning.
    divisible = not work and step.chunk_size == context.chunk_size
    with brief_transaction():
        pending = context.prove().chunks.pending()
        chunk = pending.select_for_update(no_key=True).defer("literal").first()
        if chunk and chunk.size > limit and divisible:
            divide(chunk, limit, step.key_type)
    if chunk and work and work.works_in_portions:
        return context.sizer.portion(chunk.position, chunk.size)
    return chunk.size if chunk else 0


def book_rate(run: int, limit: int, rows: int) -> bool:
    """Books time for these rows under the run's limit. False while earlier rows use it up."""
    # A little slack makes up for waking late, without saving up a burst over a long pause.
    start = Greatest(F("paced_until"), Now() - timedelta(seconds=TICK / 4))
    free = Run.objects.filter(pk=run, paced_until__lte=Now())
    return bool(free.update(paced_until=start + timedelta(seconds=rows / limit)))
