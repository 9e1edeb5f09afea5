"""How the engine names, bounds and ends its database sessions."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from django import db
from django.db import connection, transaction

from console.kit import sql
from splitter.engine.timing import DEAD_AFTER, HEARTBEAT

# Deferred again afterwards, for the next part of the chunk.
CHECK_DEFERRED = "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED"


@contextmanager
def tagged(tag: str) -> Iterator[None]:
    """Names this thread's connection, also after a reconnect, so that others can end it."""
    usual = connection.settings_dict
    try:
        _use({**usual, "OPTIONS": {**usual["OPTIONS"], "application_name": tag}})
        yield
    finally:
        _use(usual)


def _use(settings: dict[str, Any]) -> None:
    connection.settings_dict = settings
    if connection.connection is not None:
        name = settings["OPTIONS"]["application_name"]
        try:
            sql.execute("SELECT set_config('application_name', %s, false)", [name])
        except db.Error:
            connection.close()  # The next one is opened under the right name.


def end_connections(tags: Collection[str]) -> None:
    """Time-outs are not enough: a client frozen in COPY keeps its locks through all of them."""
    if tags:
        sql.execute(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE application_name = ANY(%s) AND datname = current_database()
                 AND pid <> pg_backend_pid()""",
            [list(tags)],
        )


@contextmanager
def brief_transaction() -> Iterator[None]:
    """Opens a transaction for bookkeeping.

    It waits little for a lock, and loses its own if the process freezes.
    """
    outermost = not connection.in_atomic_block
    with transaction.atomic():
        if outermost:
            sql.execute(
                """SELECT set_config('lock_timeout', %s, true),
                          set_config('idle_in_transaction_session_timeout', %s, true)""",
                [f"{max(HEARTBEAT, 1):.0f}s", f"{DEAD_AFTER.total_seconds() * 1000:.0f}"],
            )
        yield


@contextmanager
def checked_savepoint() -> Iterator[None]:
    """Opens a savepoint whose deferred constraints are checked as it ends.

    At the commit, no row could be blamed for them.
    """
    with transaction.atomic():
        yield
        sql.execute(CHECK_DEFERRED)
