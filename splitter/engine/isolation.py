"""Finds the bad rows of a chunk by halving it, so that the others are saved."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from console.kit.refusal import Refusal
from splitter.engine.claims import Replaced
from splitter.engine.component import Result, Retry
from splitter.engine.database import CAUSED_BY_DATA, database_error, explain, is_transient
from splitter.engine.keys import Keys


def is_rows_fault(error: Exception) -> bool:
    if isinstance(error, Refusal | Retry | Replaced) or is_transient(error):
        return False
    cause = database_error(error)
    return not (cause and cause.sqlstate) or cause.sqlstate.startswith(CAUSED_BY_DATA)


def isolate(
    keys: Keys,
    work: Callable[[Keys], Result],
    savepoint: Callable[[], AbstractContextManager[Any]],
    allowance: Callable[[], int | None],
) -> Result:
    """Works from left to right, and leaves the rest once `allowance()` more keys have failed."""
    total, parts = Result(), [keys]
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
            total.failed[part[0]] = explain(error)
            if (most := allowance()) is not None and len(total.failed) >= most:
                total.left = sum(map(len, parts))
                break
        else:
            total += result
    return total
