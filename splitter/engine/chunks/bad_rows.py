"""Finds the bad rows of a chunk by halving it, so that the others are saved."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from console.kit.refusal import Refusal
from splitter.engine.chunks.claims import Replaced
from splitter.engine.component import Result, Retry
from splitter.engine.db.errors import explain, may_come_from_a_row
from splitter.engine.keys import Keys


def is_rows_fault(error: Exception) -> bool:
    return not isinstance(error, Refusal | Retry | Replaced) and may_come_from_a_row(error)


def isolate(
    keys: Keys,
    work: Callable[[Keys], Result],
    savepoint: Callable[[], AbstractContextManager[Any]],
    allowance: Callable[[], int | None],
    explain_failure: Callable[[Exception, Any], str] = lambda error, key: explain(error),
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
