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

from console.kit.refusal import Refusal
from splitter.engine.keys import Keys
from splitter.sources.connections import Connection
from splitter.sources.selections.key_rows import Finder, KeyRows, oid_of
from splitter.sources.session import Session
from splitter.sources.sql.changes import Change
from splitter.sources.sql.obstacles import require_askable
from splitter.sources.sql.outline import Table
from splitter.sources.sql.question import Question
from splitter.sources.sql.text import Sql
from splitter.sources.statements import routines

# EXCEPT hashes or sorts, whereas an anti-join on a poor estimate compares each key with each.
UNMATCHED = """
    SELECT key::text FROM (
        SELECT unnest(:ids) EXCEPT SELECT key FROM (
            SELECT key FROM ({question}\n) AS selected (key) WHERE key = ANY(:ids) {lock}
        ) AS matching) AS unmatched (key)
    ORDER BY unmatched.key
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
    key_type: str
    needs_snapshot: bool
    """Set where the rows to lock are not all known, as behind a view or a procedure. The chunk then
    works in one snapshot, and PostgreSQL rolls it back if it changes a row edited since."""

    def unmatched(self, connection: Connection, keys: Keys) -> list[str]:
        cursor, values = psycopg.RawCursor(connection), {**self.values, "ids": keys.literal}
        for lock in self.locks:
            cursor.execute(*lock.bind(values, self.key_type))
        try:
            return [key for (key,) in cursor.execute(*self.question.bind(values, self.key_type))]
        except psycopg.errors.QueryCanceled as error:
            raise Refusal(
                f"Asking the selection again for a chunk's keys was stopped: "
                f"{error.diag.message_primary}. Write it so that an index finds its rows by key, "
                "or take the run over with a longer statement_timeout, or with recheck off."
            ) from error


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
        found = connection.execute(VIEW, [oid_of(connection, table)]).fetchone()
        return Sql.read(found[0]) if found else None

    with session.transaction():
        question = Question(selection, changes, view_of)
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
            for name in change.key_columns:
                rows += finder.by_column(change.table, name)
    rows = list(dict.fromkeys(rows))
    mode = "FOR NO KEY UPDATE" if only_updates else "FOR UPDATE"
    in_one_statement = len(own_rows) == 1 and question.is_about_one_row and not code
    return Recheck(
        [each.lock(mode) for each in rows if not (in_one_statement and each in own_rows)],
        Sql.read(
            UNMATCHED.format(question=question.sql.text, lock=mode if in_one_statement else "")
        ),
        values,
        key_type,
        needs_snapshot=not _locks_suffice(rows, question),
    )


def _locks_suffice(rows: list[KeyRows], question: Question) -> bool:
    """Says whether the locks cover each row that is both asked about and changed."""
    if not rows:
        return False
    locked, read = {each.table for each in rows}, {each.name for each in question.tables}
    if not question.changes:
        return all(each.is_unique for each in rows) or read <= locked
    changed = {each.table.name for each in question.changes if each.verb != "INSERT"}
    return changed & read <= locked
