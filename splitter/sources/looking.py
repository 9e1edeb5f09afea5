"""Reads a source outside any run: for a page, or for an agent."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from console.kit.refusal import Refusal
from splitter.engine.db.errors import explain
from splitter.sources import connections
from splitter.sources.connections import Connection

PAGE_SECONDS = 2
# Half-typed SQL runs on someone's production, so it may neither write nor last.
HARMLESS = """
    SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {limit:.0f};
    SET LOCAL idle_in_transaction_session_timeout = {idle:.0f};
    SET LOCAL lock_timeout = '500ms'; SET LOCAL standard_conforming_strings = on
"""


@contextmanager
def harmlessly(connection: Connection, seconds: float) -> Iterator[Connection]:
    """Opens a transaction that only reads, and in which a statement may take so long."""
    with connection.transaction(force_rollback=True):
        connection.execute(HARMLESS.format(limit=seconds * 1000, idle=max(seconds, 60) * 1000))
        yield connection


@contextmanager
def from_a_page(source: str) -> Iterator[Connection]:
    """Connects from the web process, which need not have the source. Any error is a refusal."""
    if source not in connections.here():
        raise Refusal(
            f"The console lacks {connections.variable(source)}, so it cannot look into the source. "
            "Type the names."
        )
    try:
        with connections.connect(source) as connection:
            yield connection
    except (psycopg.Error, connections.Unreachable) as error:
        raise Refusal(explain(error)) from error
