"""What all work on a table shares: its key, and perhaps an archive on a second source."""

from collections.abc import Iterator, Sized
from contextlib import ExitStack, contextmanager
from typing import Any

import psycopg

from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.engine.component import Context, Result
from splitter.engine.db.sessions import CHECK_DEFERRED
from splitter.engine.keys import Keys
from splitter.sources.schema.catalog import columns_sql
from splitter.sources.session import Session, open_session
from splitter.sources.tables import kept
from splitter.sources.tables.frozen import OnTableSettings, TableStep
from splitter.sources.tables.journal import Journal
from splitter.sources.tables.query import Query
from splitter.sources.work import Work


class TableWork(Work):
    """A subclass may give `look_at_the_tables`."""

    def __init__(self, context: Context[Any], step: TableStep) -> None:
        super().__init__(context, step)
        self.step, self.settings = step, context.settings
        self.key_text = self.key_type.text_of(columns_sql(step.key))
        self.needs_exact_texts |= bool(self.settings.days_to_undo or self.settings.to_source)
        self.archive = archive_session(context)
        self.journal: Journal | None = None

    def look_at_the_tables(self) -> None:
        """Is called in each chunk's transaction, before its work."""

    def among(self, query: Query, keys: Keys) -> str:
        return query.among(
            columns_sql(self.step.key), self.key_type, keys, self.step.is_partitioned
        )

    def matching(self, query: Query, keys: Keys) -> str:
        """Gives the condition for the rows of these keys that still match the job's own."""
        return f"{self.among(query, keys)} AND {self.settings.condition}"

    def new_batch(self) -> kept.Batch | None:
        days = 0 if self.context.is_trial else self.settings.days_to_undo
        return kept.Batch(self.context.run.uuid, days) if days else None

    def do(self, keys: Keys) -> Result:
        if self.archive is self.session:
            self.look_at_the_tables()
            return super().do(keys)
        self.archive.connected().evict()
        with self.archive.work_transaction():
            if not self.context.is_trial:
                self.journal = Journal(self.archive, keys)
                self.journal.begin()
            self.look_at_the_tables()
            result = super().do(keys)
            # Without the source's transaction, what `begin` has reverted may be another's work.
            self.connection.execute("SELECT")
            if self.context.is_trial:
                raise psycopg.Rollback
        return result

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        with ExitStack() as savepoints:
            # Both are checked before either is released, so that an error rolls both back.
            for session in dict.fromkeys([self.archive, self.session]):
                savepoints.enter_context(session.connection.transaction())
            yield
            for session in dict.fromkeys([self.archive, self.session]):
                session.connection.execute(CHECK_DEFERRED)


def require_one_row_a_key(rows: int, keys: Sized) -> None:
    if rows > len(keys):
        raise Refusal(
            f"A chunk was rolled back: it had {rows:,} rows for {counted(len(keys), 'key')}. The "
            "key no longer tells the rows apart."
        )


def archive_session(context: Context[OnTableSettings]) -> Session:
    """Gives the attempt's session on the archive's source, which may be the run's own."""
    return context.state(_open_archive if context.settings.to_source else open_session)


def _open_archive(context: Context[OnTableSettings]) -> Session:
    return Session(context.run, context, context.settings.to_source)
