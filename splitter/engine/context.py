"""What a component is given while it works for one attempt at a task."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from django.db import Error, connections
from pydantic import BaseModel

from splitter.engine.chunks import bad_rows, claims
from splitter.engine.chunks.outcome import Result
from splitter.engine.db.errors import explain
from splitter.engine.db.sessions import checked_savepoint
from splitter.engine.keys import Keys
from splitter.engine.models import Attempt, Run, Step, Task
from splitter.engine.models.frozen import Settings
from splitter.engine.rules.sizing import Sizer

S_co = TypeVar("S_co", bound=Settings, covariant=True)
D = TypeVar("D", bound=BaseModel)
T = TypeVar("T")

SECONDS_BETWEEN_REPORTS = 0.5


class Context(Generic[S_co]):
    """Gives a component its run, step and settings.

    It lasts as long as the attempt: for one selection, or for many chunks of one step.
    """

    def __init__(
        self, attempt: Attempt, run: Run, step: Step | None, settings: S_co, sizer: Sizer
    ) -> None:
        self.attempt, self.run, self.settings = attempt, run, settings
        self.sizer = sizer
        """Says how much of a chunk to do at once, for a component that works in portions."""
        self.is_rehearsal = False
        """Whether a rehearsal calls the component, and will roll back whatever it does."""
        self._step = step
        self._state: dict[object, Any] = {}
        self._closing = ExitStack()
        # Its own connection, so that a report shows before the work's transaction commits.
        self._aside = connections.create_connection("default")
        self._closing.callback(self._aside.close)
        self._reported_at = time.monotonic()

    @property
    def chunk_size(self) -> int:
        """The size to which `next_step` cuts its keys."""
        return self.sizer.most

    @property
    def step(self) -> Step:
        assert self._step, "There is a step only in `process`."
        return self._step

    def details(self, kind: type[D]) -> D:
        """Reads the details that `next_step` gave the step."""
        if kind not in self._state:
            self._state[kind] = kind.model_validate(self.step.context)
        return self._state[kind]

    def state(self, build: Callable[[Any], T]) -> T:
        """Calls `build` with this context the first time, and keeps the result for the attempt.

        A result that is a context manager is exited when the attempt ends.
        """
        if build not in self._state:
            self._state[build] = built = build(self)
            if isinstance(built, AbstractContextManager):
                self._closing.push(built)
        return self._state[build]

    def prove(self) -> Task:
        """Locks the task for the current transaction, and raises if the attempt has lost it.

        The engine does this for each chunk, unless the component commits by itself.
        """
        return claims.prove(self.attempt)

    def check(self) -> None:
        """Does as `prove`, but takes no lock. It is for a transaction on another database."""
        claims.check(self.attempt)

    def report(self, activity: str, share: float | None = None) -> None:
        """Says on the run's page how far a long chunk or selection is. `share` is from 0 to 1."""
        now = time.monotonic()
        if share is not None and now - self._reported_at < SECONDS_BETWEEN_REPORTS:
            return
        self._reported_at = now
        with suppress(Error):
            self.commit_aside(
                "UPDATE engine_attempt SET activity = %s, share = %s WHERE id = %s",
                [activity[:200], share, self.attempt.pk],
            )

    def commit_aside(self, statement: str, parameters: list[Any]) -> None:
        """Commits a statement at once, whatever becomes of the transaction that is open."""
        try:
            with self._aside.cursor() as cursor:
                cursor.execute(statement, parameters)
        except Error:
            self._aside.close()  # The next statement connects again.
            raise

    def isolate(
        self,
        keys: Keys,
        work: Callable[[Keys], Result],
        savepoint: Callable[[], AbstractContextManager[Any]] = checked_savepoint,
        explain_failure: Callable[[Exception, Any], str] = lambda error, key: explain(error),
        to_the_end: bool = False,
    ) -> Result:
        """Does the work, and halves the keys wherever it fails, until the bad ones are found.

        It leaves the rest at the run's failure limit, unless it is to go on `to_the_end`.
        """
        allowance = partial(bad_rows.allowance, self.run, keys)
        return bad_rows.isolate(
            keys, work, savepoint, (lambda: None) if to_the_end else allowance, explain_failure
        )

    def close(self) -> None:
        self._closing.close()
