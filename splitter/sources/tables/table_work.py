"""What all work on a table shares: its key, and perhaps an archive on a second source."""

from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import psycopg

from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.engine.component import Context, Result
from splitter.engine.db.sessions import CHECK_DEFERRED
from splitter.engine.keys import Keys
from splitter.sources.schema.catalog import PLACE, Relation, columns_sql
from splitter.sources.session import Session, open_session
from splitter.sources.sql import key_lists
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.text import Sql
from splitter.sources.tables import kept
from splitter.sources.tables.frozen import OnTableSettings, TableStep
from splitter.sources.tables.journal import Journal
from splitter.sources.tables.query import Query, keys_of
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

    @cached_property
    def condition(self) -> str:
        """The job's `where`, as far as a chunk must test it again."""
        where, inputs = Sql.read(self.settings.where or "true"), self.session.inputs
        return key_lists.from_condition(where, self.step.key[0], self.key_type, inputs).text

    def matching(self, query: Query, keys: Keys) -> str:
        """Gives the condition for the rows of these keys that still match the job's own."""
        condition = query.of_the_user(self.condition, self.session.inputs)
        return f"{self.among(query, keys)} AND {condition}"

    def to_change(self, query: Query, keys: Keys) -> str:
        """Gives the change's condition. A `where` that reads other rows was tested just before."""
        return (self.matching if self.step.is_about_one_row else self.among)(query, keys)

    def is_plain(self, table: Relation, verb: str) -> bool:
        """Says whether one statement can test the rows and change them, with nothing to check.

        After a wait for a lock, PostgreSQL tests a row's own columns again, but no other table.
        """
        key = self.step.key
        has_sure_key = tuple(key) == PLACE or (
            table.is_unique_on(key) and not any(table.column(name).is_generated for name in key)
        )
        is_watched = verb in table.intercepted or table.hides_rows
        return self.step.is_about_one_row and has_sure_key and not is_watched

    def lock_matching(
        self,
        keys: Keys,
        mode: str,
        is_plain: bool,
        columns: Sequence[str] = (),
        use: Callable[[Query, str], None] = lambda query, rows: None,
    ) -> tuple[Keys, list[str]]:
        """Locks the rows. Returns the keys that still match, as now spelled, and the others.

        `use` is given the WITH query of the matching rows, which has these further `columns`.
        """
        table = self.step.table
        if not is_plain:
            query = Query()
            locking = f"SELECT FROM {table} WHERE {self.among(query, keys)} {mode}"
            query.execute(self.connection, f"SELECT count(*) FROM ({locking}) AS locked")
        query, selected = Query(), ", ".join(columns_sql([*self.step.key, *columns]))
        if tuple(self.step.key) == PLACE:
            selected = ", ".join(PLACE)
        matching = f"SELECT {selected} FROM {table} WHERE {self.matching(query, keys)}"
        rows = query.add("matching", f"{matching} {mode if is_plain else ''}")
        use(query, rows)
        count_says_all = is_plain and keys.type != "text"
        finding = keys_of(rows, self.key_text, keys.size if count_says_all else None)
        ((found,),) = query.execute(self.connection, f"SELECT {finding}")
        if found is None:
            return keys, []
        require_one_row_a_key(len(found), set(found))
        return keys_from(found, self.key_type), self.others(keys, found)

    def others(self, keys: Keys, found: list[str] | None) -> list[str]:
        """Lists the keys that are missing from the result of `keys_of`."""
        if found is None:
            return []
        present = set(found)
        missing = [key for key in keys.texts if key not in present]
        if len(missing) + len(present) == keys.size:
            return missing
        # A key has been spelled in another way since, as Bob and bob are one key of type citext.
        query, names = Query(), self.key_type.names
        given, now = (self.key_type.rows(query.bind(each)) for each in (missing, found))
        gone = f"({given} EXCEPT {now}) AS gone ({', '.join(names)})"
        finding = f"SELECT {self.key_type.text_of(names)} FROM {gone}"
        return [key for (key,) in query.execute(self.connection, finding)]

    def new_batch(self) -> kept.Batch | None:
        days = 0 if self.context.is_rehearsal else self.settings.days_to_undo
        chunk = self.journal.keys if self.journal else None
        return kept.Batch.new(self.context.run.uuid, days, chunk) if days else None

    def do(self, keys: Keys) -> Result:
        if self.archive is self.session:
            self.look_at_the_tables()
            return super().do(keys)
        self.archive.connected().evict()
        with self.archive.work_transaction():
            if not self.context.is_rehearsal:
                self.journal = Journal(self.archive, keys)
                self.journal.begin()
            self.look_at_the_tables()
            result = super().do(keys)
            # Without the source's transaction, what `begin` has reverted may be another's work.
            self.connection.execute("SELECT")
            if self.context.is_rehearsal:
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


def keys_from(texts: Sequence[str], key_type: KeyType) -> Keys:
    if key_type.engine_type == "text":
        return Keys.of(texts, "text")
    return Keys.joined(texts, key_type.engine_type)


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
