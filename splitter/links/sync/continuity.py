"""Notices a restore or a failover, after which a write of ours may look like the application's."""

from contextlib import suppress
from typing import Any

import psycopg
from django.db import connection
from psycopg import errors

from splitter.links.tables.linked_table import LinkedTable

# Every promotion, and every recovery to an earlier time, begins a new timeline.
TIMELINE = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"
# A restore makes the tables anew, perhaps on another server.
TABLES = "SELECT (system_identifier, 'links_row'::regclass::oid)::text FROM pg_control_system()"


def history(table: LinkedTable) -> str:
    """Gives a text that changes whenever either database may have gone back in time."""
    with table.reading() as source:
        theirs = _ask(source, TIMELINE)
    console = connection.connection
    return " ".join([theirs, _ask(console, TIMELINE), _ask(console, TABLES)])


def _ask(database: psycopg.Connection[Any], query: str) -> str:
    """A hosted server may keep these functions to itself."""
    unavailable = (
        errors.InsufficientPrivilege,
        errors.FeatureNotSupported,
        errors.ObjectNotInPrerequisiteState,
    )
    with suppress(*unavailable), database.transaction():
        ((answer,),) = database.execute(query)
        return str(answer)
    return ""
