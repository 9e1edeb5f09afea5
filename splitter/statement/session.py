"""An attempt's connection to a source: named so that others can end it, and bounded in time."""

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from console.kit.refusal import Refusal
from splitter.engine import claims, progress
from splitter.engine.component import Retry
from splitter.engine.database import brief_transaction
from splitter.engine.models import Attempt, Run
from splitter.engine.timing import DEAD_AFTER, TICK
from splitter.statement import sources, strain
from splitter.statement.sources import Connection

# A chunk that is marked done must survive a crash of the source, whatever its own setting. A
# deferred constraint would fail at the commit, where no row can be blamed.
BOUNDS = """
    SET LOCAL statement_timeout = {statement:.0f}; SET LOCAL lock_timeout = {lock:.0f};
    SET LOCAL idle_in_transaction_session_timeout = {idle:.0f};
    SET LOCAL standard_conforming_strings = on;
    SELECT set_config('synchronous_commit', 'local', true)
    WHERE current_setting('synchronous_commit') = 'off';
    SET CONSTRAINTS ALL IMMEDIATE
"""
OF_RUN = """
    FROM pg_stat_activity
    WHERE starts_with(application_name, %s) AND usename = session_user
      AND datname = current_database() AND pid <> pg_backend_pid()
"""


class Session:
    def __init__(self, run: Run, attempt: Attempt) -> None:
        self.run = run
        self.connection = sources.connect(run.frozen["source"], f"{_tag(run)}{attempt.pk}")
        self.looked_around = 0.0
        self.next_position = -1

    def look_around(self, position: int, size: int) -> None:
        """Before a chunk. One out of sequence may be inherited from a worker that is frozen."""
        if position != self.next_position or time.monotonic() - self.looked_around > TICK:
            self.evict()
            strain.check(self.connection, self.run, _tag(self.run))
            self.looked_around = time.monotonic()
        self.next_position = position + size

    def evict(self) -> None:
        """Ends the sessions of the run's former attempts, and with them their locks."""
        tag = _tag(self.run)
        found = self.connection.execute(f"SELECT application_name {OF_RUN}", [tag]).fetchall()
        # Asked second, so that an attempt that began in between is not taken for a former one.
        live = Attempt.objects.filter(task__run=self.run, ended_at=None).values_list("pk")
        for (name,) in set(found) - {(f"{tag}{pk}",) for (pk,) in live}:
            self.connection.execute(
                f"SELECT pg_terminate_backend(pid) {OF_RUN} AND application_name = %s", [tag, name]
            )


_sessions: weakref.WeakKeyDictionary[Attempt, Session] = weakref.WeakKeyDictionary()


def current(run: Run) -> Session:
    """Kept from chunk to chunk, and closed when the worker lets go of the attempt."""
    attempt = progress.current_attempt()
    if attempt not in _sessions or _sessions[attempt].connection.closed:
        session = Session(run, attempt)
        weakref.finalize(attempt, session.connection.close)
        # After connecting: a halt then either finds this session, or is seen here.
        prove()
        _sessions[attempt] = session
    return _sessions[attempt]


def prove() -> None:
    with brief_transaction():
        claims.prove(progress.current_attempt())


def end_all(connection: Connection, run: Run) -> None:
    """Returns once the run's sessions are gone, so that none is still committing."""
    deadline = time.monotonic() + DEAD_AFTER.total_seconds()
    while connection.execute(f"SELECT pg_terminate_backend(pid) {OF_RUN}", [_tag(run)]).rowcount:
        if time.monotonic() > deadline:
            raise Retry("Its sessions on the source have not ended yet.")
        time.sleep(0.01)


@contextmanager
def bounded(connection: Connection, run: Run, seconds: float = 0) -> Iterator[None]:
    """A transaction under the run's time-outs.

    The user's work has `seconds` for each statement, and as long between two. Bookkeeping that
    idles as long as a dead worker's silence loses its locks.
    """
    limit = seconds or run.frozen["statement_timeout"]
    bounds = {
        "statement": limit,
        # Waiting for a lock must end as a lock time-out, which is retried.
        "lock": min(run.frozen["lock_timeout"], limit / 2),
        "idle": max(seconds, DEAD_AFTER.total_seconds()),
    }
    with connection.transaction():
        connection.execute(BOUNDS.format_map({name: each * 1000 for name, each in bounds.items()}))
        yield


@contextmanager
def chunk_transaction(connection: Connection, run: Run) -> Iterator[None]:
    try:
        with bounded(connection, run, run.frozen["statement_timeout"]):
            yield
    except psycopg.errors.QueryCanceled as error:
        raise Refusal(
            f"A chunk was rolled back: {error.diag.message_primary}. The job allows a statement "
            f"{run.frozen['statement_timeout']:g} s. Retry, or take the run over with a smaller "
            "chunk_size or a longer statement_timeout."
        ) from error


def _tag(run: Run) -> str:
    """By UUID, because a second installation on the same source has the same run numbers."""
    return f"loadsplitter {run.uuid.hex} "
