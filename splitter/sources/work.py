"""What one attempt does to the keys of its chunks, on the source."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from psycopg import errors

from splitter.engine.component import Context, Result, Retry
from splitter.engine.keys import Keys
from splitter.sources.connections import Connection
from splitter.sources.frozen import SourceStep
from splitter.sources.session import open_session
from splitter.sources.sql.key_type import EXACT_TEXTS
from splitter.sources.statements import raised


class TooSlow(Retry):
    """Several keys together have met the statement's time-out."""


class BadRow(Exception):
    """The work on one key cannot be saved, for a reason that PostgreSQL has not given."""


class Work:
    """A subclass gives `apply`. It works in a transaction of the attempt's session."""

    needs_snapshot = False
    """Whether that transaction must be REPEATABLE READ."""

    def __init__(self, context: Context[Any], step: SourceStep) -> None:
        self.context, self.session = context, context.state(open_session)
        self.key_type = step.key_type
        self.needs_exact_texts = self.key_type.needs_exact_texts
        self._trying = 0

    @property
    def connection(self) -> Connection:
        return self.session.connection

    def apply(self, keys: Keys) -> Result:
        """Does the work on at least one key, in a savepoint."""
        raise NotImplementedError

    def query(self, keys: Keys) -> tuple[str, list[Any]] | None:
        """Gives the statement whose plan says how a chunk finds its rows, if it has one."""
        return None

    def savepoint(self) -> AbstractContextManager[Any]:
        return self.session.checked_savepoint()

    def settle_texts(self) -> None:
        """Makes values into texts that read back exactly, for the rest of the transaction."""
        if self.needs_exact_texts:
            self.connection.execute(EXACT_TEXTS)

    def do(self, keys: Keys) -> Result:
        """Applies the work, and isolates the bad rows."""
        self.settle_texts()
        return self.isolate(keys)

    def isolate(self, keys: Keys, to_the_end: bool = False) -> Result:
        explain = partial(raised.explain, self.connection)
        return self.context.isolate(keys, self._try, self._timed_savepoint, explain, to_the_end)

    def _try(self, keys: Keys) -> Result:
        self._trying = len(keys)
        return self.apply(keys)

    @contextmanager
    def _timed_savepoint(self) -> Iterator[None]:
        began, limit = time.monotonic(), self.session.settings.statement_timeout
        try:
            with self.savepoint():
                yield
        except errors.QueryCanceled as error:
            if time.monotonic() - began < limit:
                raise  # Someone has cancelled it, and would not want it to be tried again.
            if self._trying > 1:
                # Not halved within this transaction, which would keep its locks all the while.
                raise TooSlow from error
            raise BadRow(
                f"By itself, it took more than the statement_timeout of {limit:g} s."
            ) from None
