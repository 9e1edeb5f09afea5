"""Asks the selection again for a chunk's keys, so that a row that stopped matching is left alone.

The keys' rows are locked first, and asked about in a second statement. That one sees every edit
that committed before the locks were granted, and no later edit can commit before the chunk does.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql

from splitter.engine.keys import Keys
from splitter.statement.changes import Change
from splitter.statement.outline import Table
from splitter.statement.question import Question
from splitter.statement.session import Session
from splitter.statement.sources import Connection
from splitter.statement.text import Sql

# EXCEPT hashes or sorts, whereas an anti-join on a poor estimate compares each key with each.
UNMATCHED = """
    SELECT key::text FROM (
        SELECT unnest(:ids) EXCEPT SELECT key FROM ({question}\n) AS selected (key)
        WHERE key = ANY(:ids)) AS unmatched (key)
    ORDER BY unmatched.key
"""
LOCK = "SELECT count(*) FROM (SELECT FROM {table} WHERE {column} = ANY(:ids) {mode}) AS locked"
VIEW = "SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid = to_regclass(%s) AND relkind = 'v'"
# A partition's bounds and a row-level security policy are conditions that the text does not show.
HIDDEN_CONDITION = """
    SELECT FROM pg_class WHERE oid IN (SELECT to_regclass(unnest(%s::text[])))
      AND (relispartition OR row_security_active(oid))
"""
# Locking needs the right to update, and passes over the rows that a policy keeps from updates.
LOCKABLE = """
    SELECT nspname, relname, attname, EXISTS (
        SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND indpred IS NULL
          AND indnkeyatts = 1 AND indkey[0] = attnum)
    FROM pg_attribute JOIN pg_class class ON class.oid = attrelid
         JOIN pg_namespace namespace ON namespace.oid = relnamespace
    WHERE attrelid = coalesce(%(oid)s::oid, to_regclass(%(table)s))
      AND (attnum = %(number)s OR attname = %(column)s) AND relkind IN ('r', 'p')
      AND has_schema_privilege(relnamespace, 'USAGE')
      AND has_any_column_privilege(attrelid, 'UPDATE')
      AND (%(only_updates)s OR NOT row_security_active(attrelid))
"""


@dataclass(frozen=True)
class KeyColumn:
    schema: str
    table: str
    name: str
    is_unique: bool


@dataclass(frozen=True)
class Recheck:
    locks: list[Sql]
    question: Sql
    values: Mapping[str, Any]
    key_type: str
    needs_snapshot: bool
    """Set where the rows to lock are not all known, as behind a view or a procedure. The chunk then
    works in one snapshot, and PostgreSQL rolls it back if it changes a row edited since."""

    def unmatched(self, connection: Connection, keys: Keys) -> list[str]:
        cursor, values = psycopg.RawCursor(connection), {**self.values, "ids": keys.literal}
        for lock in self.locks:
            cursor.execute(*lock.bind(values, self.key_type))
        return [key for (key,) in cursor.execute(*self.question.bind(values, self.key_type))]


def prepare(
    session: Session,
    selection: Sql,
    values: Mapping[str, Any],
    changes: list[Change],
    key_type: str,
) -> Recheck | None:
    """Refuses a selection that cannot be asked again. None if it has no condition to ask about."""
    connection = session.connection

    def view_of(table: Table) -> Sql | None:
        found = connection.execute(VIEW, [table.written]).fetchone()
        return Sql.read(found[0]) if found else None

    with session.transaction():
        question = Question(selection, changes, view_of)
        question.require_askable()
        names = [table.written for table in question.tables]
        if not (question.has_condition or connection.execute(HIDDEN_CONDITION, [names]).rowcount):
            return None
        # The stronger lock also keeps new children from a row that may be deleted.
        only_updates = bool(changes) and all(each.verb in ("UPDATE", "INSERT") for each in changes)
        origin = _origin(connection, question.sql, values, only_updates)
        compared = [
            _lockable(connection, only_updates, table=change.table.written, column=name)
            for change in changes
            for name in change.key_columns
        ]
    columns = list(dict.fromkeys(column for column in (origin, *compared) if column))
    mode = "FOR NO KEY UPDATE" if only_updates else "FOR UPDATE"
    return Recheck(
        [_lock(column, mode) for column in columns],
        Sql.read(UNMATCHED.format(question=question.sql.text)),
        values,
        key_type,
        needs_snapshot=not _locks_suffice(columns, question),
    )


def _origin(
    connection: Connection, question: Sql, values: Mapping[str, Any], only_updates: bool
) -> KeyColumn | None:
    """The column that the keys come from. PostgreSQL names it in the description of a result."""
    query, bound = question.bind(values)
    probe = f"SELECT * FROM ({query}\n) AS selected LIMIT ${len(bound) + 1}"
    result = psycopg.RawCursor(connection).execute(probe, [*bound, 0]).pgresult
    assert result
    return _lockable(connection, only_updates, oid=result.ftable(0), number=result.ftablecol(0))


def _lockable(connection: Connection, only_updates: bool, **which: object) -> KeyColumn | None:
    values = {**dict.fromkeys(["oid", "number", "table", "column"]), **which}
    found = connection.execute(LOCKABLE, {**values, "only_updates": only_updates}).fetchone()
    return KeyColumn(*found) if found else None


def _lock(column: KeyColumn, mode: str) -> Sql:
    table, name = sql.Identifier(column.schema, column.table), sql.Identifier(column.name)
    return Sql.read(sql.SQL(LOCK).format(table=table, column=name, mode=sql.SQL(mode)).as_string())


def _locks_suffice(columns: list[KeyColumn], question: Question) -> bool:
    """Whether they cover each row that is both asked about and changed."""
    if not columns:
        return False
    locked, read = {each.table for each in columns}, {each.name for each in question.tables}
    if not question.changes:
        return columns[0].is_unique or read <= locked
    changed = {each.table.name for each in question.changes if each.verb != "INSERT"}
    return changed & read <= locked
