"""How the engine names, bounds and ends its database sessions."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django import db
from django.db import connection, transaction

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.engine.timing import DEAD_AFTER, HEARTBEAT

# Deadlock and serialisation, a lost connection, a shutdown, a lock time-out, too many clients,
# and a session that was ended for idling in a transaction.
TRANSIENT = ("40", "08", "57P", "55P03", "53300", "25P03")
# Cardinality, data, integrity, triggers, check options, oversized values, and RAISE.
CAUSED_BY_DATA = ("21", "22", "23", "27", "2F", "38", "39", "44", "54", "P0")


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
    """For bookkeeping: waits little for a lock, and loses its own if the process freezes."""
    outermost = not connection.in_atomic_block
    with transaction.atomic():
        if outermost:
            sql.execute(
                """SELECT set_config('lock_timeout', %s, true),
                          set_config('idle_in_transaction_session_timeout', %s, true)""",
                [f"{max(HEARTBEAT, 1):.0f}s", f"{DEAD_AFTER.total_seconds() * 1000:.0f}"],
            )
        yield


def database_error(error: BaseException) -> psycopg.Error | None:
    cause = error.__cause__ if isinstance(error, db.Error) else error
    return cause if isinstance(cause, psycopg.Error) else None


def is_transient(error: BaseException) -> bool:
    if (cause := database_error(error)) and cause.sqlstate:
        return cause.sqlstate.startswith(TRANSIENT)
    return isinstance(
        cause or error, psycopg.OperationalError | psycopg.InterfaceError | db.InterfaceError
    )


def explain(error: BaseException) -> str:
    if (cause := database_error(error)) and cause.diag.message_primary:
        return " ".join(filter(None, [f"{cause.diag.message_primary}.", cause.diag.message_detail]))
    if isinstance(error, Refusal):
        return str(error)
    own = type(error).__module__.startswith(("splitter.", "psycopg", "django.db"))
    return " ".join(str(error).split()) if own else f"{type(error).__name__}: {error}"
