"""Finds the bad rows of a chunk by halving it, so that the others are saved."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from django.db.models import Sum

from console.kit.refusal import Refusal
from splitter.engine.chunks.claims import Replaced
from splitter.engine.chunks.outcome import Result, Retry
from splitter.engine.db.errors import may_come_from_a_row
from splitter.engine.keys import Keys
from splitter.engine.models import Run


def is_rows_fault(error: Exception) -> bool:
    return not isinstance(error, Refusal | Retry | Replaced) and may_come_from_a_row(error)


def isolate(
    keys: Keys,
    work: Callable[[Keys], Result],
    savepoint: Callable[[], AbstractContextManager[Any]],
    allowance: Callable[[], int | None],
    explain_failure: Callable[[Exception, Any], str],
) -> Result:
    """Works from left to right, and leaves the rest once `allowance()` keys have failed."""
    total, parts = Result(), [keys]
    allowance = cache(allowance)  # Asked only if a key fails, and then once.
    while parts:
        part = parts.pop()
        try:
            with savepoint():
                result = work(part)
        except Exception as error:
            if not is_rows_fault(error):
                raise
            if len(part) > 1:
                parts += [part.part(len(part) // 2), part.part(0, len(part) // 2)]
                continue
            total.failed[part[0]] = explain_failure(error, part[0])
            if (most := allowance()) is not None and len(total.failed) >= most:
                total.left = sum(map(len, parts))
                break
        else:
            total += result
    return total


def failure_count(run: Run) -> tuple[int | None, int]:
    """Reads the run's failure limit as it is now, and how many rows count against it."""
    runs = Run.objects.annotate(blamed=Sum("tasks__blamed"))
    return runs.values_list("failure_limit", "blamed").get(pk=run.pk)


def allowance(run: Run, keys: Keys) -> int | None:
    """Says how many of these keys may fail. Keys that are tried again may all fail again."""
    if keys.round:
        return None
    limit, blamed = failure_count(run)
    return None if limit is None else limit - blamed
