"""Asks the selection again for a chunk's keys, so that a row that stopped matching is left alone.

The keys' rows are locked first, and asked about in a second statement. That one sees every edit
that committed before the locks were granted, and no later edit can commit before the chunk does.
A condition on the row's own columns needs only one statement, because PostgreSQL tests it again on
a row that it has had to wait for.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import psycopg

from splitter.engine.keys import Keys
from splitter.sources.connections import Connection
from splitter.sources.selections.key_rows import Finder, KeyRows, oid_of
from splitter.sources.session import Session
from splitter.sources.sql import key_lists
from splitter.sources.sql.changes import Change
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.obstacles import require_askable
from splitter.sources.sql.outline import Table
from splitter.sources.sql.question import Question
from splitter.sources.sql.text import Sql
from splitter.sources.statements import routines

# EXCEPT hashes or sorts, whereas an anti-join on a poor estimate compares each key with each.
UNMATCHED = """
    SELECT {text} FROM (
        SELECT * FROM ({keys}) AS given EXCEPT SELECT * FROM (
            SELECT * FROM ({question}\n) AS selected ({names}) WHERE ({names}) = ANY(:ids) {lock}
        ) AS matching) AS unmatched ({names})
    ORDER BY {order}
"""
VIEW = "SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid = %s AND relkind = 'v'"
# A partition's bounds and a row-level security policy are conditions that the text does not show.
HIDDEN_CONDITION = """
    SELECT FROM pg_class WHERE oid = ANY(%s::oid[]) AND (relispartition OR row_security_active(oid))
"""


@dataclass(frozen=True)
class Recheck:
    locks: list[Sql]
    question: Sql
    values: Mapping[str, Any]
    key_type: KeyType
    needs_snapshot: bool
    """Set where the rows to lock are not all known, as behind a view or a procedure. The chunk then
    works in one snapshot, and PostgreSQL rolls it back if it changes a row edited since."""

    def unmatched(self, connection: Connection, keys: Keys) -> list[str]:
        cursor = psycopg.RawCursor(connection)
        values = {**self.values, "ids": keys.literal, "loadsplitter_keys": keys.literal}
        for lock in self.locks:
            cursor.execute(*lock.bind(values, self.key_type))
        return [key for (key,) in cursor.execute(*self.question.bind(values, self.key_type))]


def prepare(
    session: Session,
    selection: Sql,
    values: Mapping[str, Any],
    changes: list[Change],
    key_type: KeyType,
) -> Recheck | None:
    """Refuses a selection that cannot be asked again. None if it has no condition to ask about."""
    connection = session.connection
    with session.transaction():
        question = question_of(connection, selection, changes)
        code = routines.code_of(connection, question.functions)
        require_askable(question, code)
        oids = [oid_of(connection, table) for table in question.tables]
        if not (question.has_condition or connection.execute(HIDDEN_CONDITION, [oids]).rowcount):
            return None
        # The stronger lock also keeps new children from a row that may be deleted.
        only_updates = bool(changes) and all(each.verb in ("UPDATE", "INSERT") for each in changes)
        finder = Finder(connection, only_updates)
        own_rows = finder.behind(question.sql, values, key_type)
        rows = list(own_rows)
        for change in changes:
            for columns in change.keys:
                if len(columns) == len(key_type.types):
                    rows += finder.by_columns(change.table, columns)
    rows = list(dict.fromkeys(rows))
    mode = "FOR NO KEY UPDATE" if only_updates else "FOR UPDATE"
    in_one_statement = len(own_rows) == 1 and question.is_about_one_row and not code
    asked = question.sql
    if question.is_about_one_row:
        asked = key_lists.from_selection(asked, key_type, values)
    return Recheck(
        [each.lock(mode) for each in rows if not (in_one_statement and each in own_rows)],
        _unmatched(asked, key_type, mode if in_one_statement else ""),
        values,
        key_type,
        needs_snapshot=not _locks_suffice(rows, question),
    )


def question_of(connection: Connection, selection: Sql, changes: list[Change]) -> Question:
    """Reads the selection, and the source's views that it names when they are asked for."""

    def view_of(table: Table) -> Sql | None:
        found = connection.execute(VIEW, [oid_of(connection, table)]).fetchone()
        return Sql.read(found[0]) if found else None

    return Question(selection, changes, view_of)


def _unmatched(question: Sql, key_type: KeyType, lock: str) -> Sql:
    columns = [f"unmatched.{name}" for name in key_type.names]
    query = UNMATCHED.format(
        text=key_type.text_of(columns),
        keys=key_type.rows(":loadsplitter_keys" if key_type.is_nested else ":ids"),
        question=question.text,
        names=", ".join(key_type.names),
        lock=lock,
        order=", ".join(columns),
    )
    return Sql.read(query)


def _locks_suffice(rows: list[KeyRows], question: Question) -> bool:
    """Says whether the locks cover each row that is both asked about and changed."""
    if not rows:
        return False
    locked, read = {each.table for each in rows}, {each.name for each in question.tables}
    if not question.changes:
        return all(each.is_unique for each in rows) or read <= locked
    changed = {each.table.name for each in question.changes if each.verb != "INSERT"}
    return changed & read <= locked
