"""Lets a long chunk or selection say how far it is, before its transaction commits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from django.db import Error, connections

from splitter.engine.models import Attempt

INTERVAL_SECONDS = 0.5


class Reporter:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.connection = connections.create_connection("default")
        self.last = time.monotonic()

    def report(self, activity: str, share: float | None) -> None:
        if time.monotonic() - self.last < INTERVAL_SECONDS and share is not None:
            return
        self.last = time.monotonic()
        with suppress(Error), self.connection.cursor() as cursor:
            cursor.execute(
                "UPDATE engine_attempt SET activity = %s, share = %s WHERE id = %s",
                [activity[:200], share, self.attempt.pk],
            )


_current: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


def current_attempt() -> Attempt:
    """For a component that commits by itself, and so must prove its attempt by itself."""
    reporter = _current.get()
    assert reporter, "Only within a task."
    return reporter.attempt


def report(activity: str, share: float | None = None) -> None:
    if reporter := _current.get():
        reporter.report(activity, share)


@contextmanager
def reporting(attempt: Attempt) -> Iterator[None]:
    reporter = Reporter(attempt)
    token = _current.set(reporter)
    try:
        yield
    finally:
        _current.reset(token)
        reporter.connection.close()
