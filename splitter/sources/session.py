"""A run's connection to its source, and the transactions on it: bounded in time, and marked.

Each transaction of an attempt holds advisory locks that name its run and attempt, so that a pause
or a successor can find and end it. They end with the transaction. A connection's name would not do:
behind PgBouncer, the connection and its name pass to other applications.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

from psycopg import errors
from psycopg.pq import TransactionStatus

from console.kit.refusal import Refusal
from splitter.engine.component import Context, Retry
from splitter.engine.db.sessions import CHECK_DEFERRED
from splitter.engine.models import Attempt, Run
from splitter.engine.timing import DEAD_AFTER, TICK
from splitter.sources import connections, input_values
from splitter.sources.frozen import SourceSettings
from splitter.sources.sql.text import Bound

# A chunk that is marked done must survive a crash of the source, whatever its own setting.
BOUNDS = """
    SET LOCAL statement_timeout = {statement:.0f}; SET LOCAL lock_timeout = {lock:.0f};
    SET LOCAL idle_in_transaction_session_timeout = {idle:.0f};
    SET LOCAL standard_conforming_strings = on;
    SELECT set_config('synchronous_commit', 'local', true)
    WHERE current_setting('synchronous_commit') = 'off';
"""
# From version 17, a role may have a limit that is shorter than those of the job.
NO_TRANSACTION_TIMEOUT = "SET LOCAL transaction_timeout = 0;"
# The name is for whoever watches the source. Nothing is decided by it.
MARKS = """
    SET LOCAL application_name = 'loadsplitter {uuid} {attempt}';
    SELECT pg_advisory_xact_lock_shared({attempts}, {number}),
           pg_advisory_xact_lock_shared({run_high}, {run_low});
"""
# The transactions of a run, each with the number of its attempt.
OF_RUN = """
    SELECT pid, max(objid::bigint) FILTER (WHERE classid = %(attempts)s::oid) AS attempt
    FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    GROUP BY pid HAVING bool_or(classid = %(run_high)s::oid AND objid = %(run_low)s::oid)
"""
TERMINATE = f"""
    WITH chosen AS MATERIALIZED (SELECT pid FROM ({OF_RUN}) AS own WHERE attempt = ANY(%(ended)s))
    SELECT pg_terminate_backend(pid) FROM chosen
"""
# Every transaction passes the gate as it ends. While the gate is shut none can end, so no process
# that is about to be terminated can have begun another application's query.
PASS_THE_GATE = "SELECT pg_advisory_xact_lock_shared({gate}, {run_low})"
SHUT_THE_GATE = "SET LOCAL lock_timeout = '1s'; SELECT pg_advisory_xact_lock({gate}, {run_low})"
LOCK_KEYS = 2**31


class Session:
    """Without a context it does bookkeeping only, and nothing ends its transactions."""

    def __init__(self, run: Run, context: Context[Any] | None = None, source: str = "") -> None:
        self.run, self.context, self.settings = run, context, SourceSettings.of(run)
        self.source = source or self.settings.source
        self.connection = connections.connect(self.source)
        # From the UUID, because a second installation on this source has the same run numbers.
        parts = ("run_high", "run_low", "attempts", "gate")
        self.lock_keys = {
            name: (run.uuid.int >> 32 * place) % LOCK_KEYS for place, name in enumerate(parts)
        }
        self._looked_around = 0.0
        self._next_position = -1

    @classmethod
    def of(cls, context: Context[Any]) -> "Session":
        """Gives the attempt's own session, which lasts from chunk to chunk."""
        return context.state(open_session).connected()

    @cached_property
    def inputs(self) -> dict[str, Bound]:
        return input_values.bound(self.run.inputs)

    def connected(self) -> Self:
        """Connects again if the connection was lost. Only call it between transactions."""
        if self.connection.closed:
            self.connection = connections.connect(self.source)
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self, seconds: float = 0, mode: str = "") -> Iterator[None]:
        """Opens a transaction under the run's time-outs. `mode` is as in SET TRANSACTION.

        The user's work has `seconds` for each statement, and as long between two. Bookkeeping that
        idles as long as a dead worker's silence loses its locks.
        """
        try:
            with self.connection.transaction():
                self.connection.execute(self._opening(seconds, mode))
                try:
                    yield
                finally:
                    self._pass_the_gate()
        except errors.ReadOnlySqlTransaction as error:
            if mode == "READ ONLY":
                raise
            # A new connection may reach the new primary, or have the new settings.
            self.connection.close()
            raise connections.Unreachable(f"The source {self.source} is read-only.") from error

    @contextmanager
    def work_transaction(self, one_snapshot: bool = False) -> Iterator[None]:
        """Opens a transaction for the user's statements."""
        seconds = self.settings.statement_timeout
        try:
            with self.transaction(
                seconds, "ISOLATION LEVEL REPEATABLE READ" if one_snapshot else ""
            ):
                # After the marks: a halt then either finds this transaction, or is seen here.
                self.prove()
                yield
        except errors.QueryCanceled as error:
            raise Refusal(
                f"A chunk was rolled back: {error.diag.message_primary}. The job allows a "
                f"statement {seconds:g} s. Retry, or take the run over with a longer "
                "statement_timeout."
            ) from error

    @contextmanager
    def checked_savepoint(self) -> Iterator[None]:
        """Checks deferred constraints as it ends, when a row can still be blamed for them."""
        with self.connection.transaction():
            yield
            self.connection.execute(CHECK_DEFERRED)

    def watch_client(self) -> None:
        """Ends the query once its worker is gone. A halt ends only those of chunks."""
        if self.connection.info.server_version >= 140_000:
            self.connection.execute("SET LOCAL client_connection_check_interval = '1s'")

    def prove(self) -> None:
        """Raises if the attempt has lost its task."""
        assert self.context
        self.context.check()

    def report(self, activity: str, share: float | None = None) -> None:
        if self.context:
            self.context.report(activity, share)

    def is_time_to_look_around(self, position: int, size: int) -> bool:
        """Says whether to look for former attempts and strain before this chunk.

        One out of sequence may be inherited from a frozen worker.
        """
        in_sequence = position == self._next_position
        self._next_position = position + size
        if in_sequence and time.monotonic() - self._looked_around < TICK:
            return False
        self._looked_around = time.monotonic()
        return True

    def evict(self) -> None:
        """Ends the transactions of the run's former attempts, and with them their locks."""
        if found := self._attempts_at_work():
            # Asked second, so that an attempt that began in between is not taken for a former one.
            live = Attempt.objects.filter(task__run=self.run, ended_at=None).values_list("pk")
            self._end(found - {pk % LOCK_KEYS for (pk,) in live})

    def end_all(self) -> None:
        """Returns once the run's transactions are gone, so that none is still committing."""
        deadline = time.monotonic() + DEAD_AFTER.total_seconds()
        while found := self._attempts_at_work():
            if time.monotonic() > deadline:
                raise Retry("Its transactions on the source have not ended yet.")
            self._end(found)
            time.sleep(0.01)

    def _attempts_at_work(self) -> set[int]:
        return {attempt for _, attempt in self.connection.execute(OF_RUN, self.lock_keys)}

    def _end(self, attempts: Collection[int]) -> None:
        if not attempts:
            return
        with self.connection.transaction():
            self.connection.execute(self._bounds(0))
            # Only a frozen client stays in the gate for long, and its transaction will not end.
            with suppress(errors.LockNotAvailable), self.connection.transaction():
                self.connection.execute(SHUT_THE_GATE.format_map(self.lock_keys))
            self.connection.execute(TERMINATE, {**self.lock_keys, "ended": list(attempts)})

    def _opening(self, seconds: float, mode: str) -> str:
        statements = [f"SET TRANSACTION {mode};"] if mode else []
        statements.append(self._bounds(seconds))
        if self.context:
            attempt = self.context.attempt
            names = {"uuid": self.run.uuid.hex, "attempt": attempt.pk}
            statements.append(
                MARKS.format(**names, **self.lock_keys, number=attempt.pk % LOCK_KEYS)
            )
        return "".join(statements)

    def _bounds(self, seconds: float) -> str:
        limit = seconds or self.settings.statement_timeout
        bounds = {
            "statement": limit,
            # Waiting for a lock must end as a lock time-out, which is retried.
            "lock": min(self.settings.lock_timeout, limit / 2),
            "idle": idle_limit(seconds),
        }
        text = BOUNDS.format_map({name: each * 1000 for name, each in bounds.items()})
        has_transaction_timeout = self.connection.info.server_version >= 170_000
        return NO_TRANSACTION_TIMEOUT + text if has_transaction_timeout else text

    def _pass_the_gate(self) -> None:
        # A transaction that has failed has lost its marks already.
        if self.context and self.connection.info.transaction_status == TransactionStatus.INTRANS:
            self.connection.execute(PASS_THE_GATE.format_map(self.lock_keys))


def idle_limit(statement_seconds: float) -> float:
    """Says how long a transaction may wait between two statements."""
    return max(statement_seconds, DEAD_AFTER.total_seconds())


def open_session(context: Context[Any]) -> Session:
    """Opens an attempt's session.

    Read as the context's state, it is never connected again, as befits work in a transaction.
    """
    return Session(context.run, context)
