"""Evaluates a user's SELECT on the source: once, read-only, and a chunk at a time."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

import psycopg

from console.kit.batches import batched
from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.engine.component import chunk_size_of
from splitter.engine.db.errors import is_transient
from splitter.engine.keys import Keys
from splitter.sources.session import Session
from splitter.sources.sql import text
from splitter.sources.statements import raised

# Sorted, so repeats are neighbours. Cutting the arrays in SQL took twice as long as cutting here,
# and sent nothing until it had them all.
SORTED = "SELECT {element} FROM ({query}\n) AS selected (key) ORDER BY selected.key"
# Quoted for an array. Equal texts may be spelled differently, as in citext, so all take the first.
# A collation that ignores case or accents does not allow replace().
TEXT_ELEMENT = r"""
    '"' || replace(replace(first_value(key) OVER (PARTITION BY key)::text COLLATE "C",
                           '\', '\\'), '"', '\"') || '"'
"""
PAGE = 10_000
ENGINE_TYPES = {"smallint": "bigint", "integer": "bigint", "bigint": "bigint", "uuid": "uuid"}


class Selected:
    """Iterating evaluates the query, and yields sorted, distinct keys."""

    def __init__(
        self,
        session: Session,
        query: str,
        values: Mapping[str, Any],
        seconds: float = 0,
    ) -> None:
        self.session, self.connection, self.run = session, session.connection, session.run
        self.seconds = seconds or session.settings.select_timeout
        self.query, self.values = text.selection(query).bind(values)
        self.count = self.nulls = self.repeated = 0
        self.source_type = self._find_type()
        self.key_type = ENGINE_TYPES.get(self.source_type, "text")

    def __iter__(self) -> Generator[Keys, None, None]:
        element = TEXT_ELEMENT if self.key_type == "text" else "key::text"
        query = SORTED.format(element=element, query=self.query)
        with (
            self._reading() as cursor,
            # Streaming uses the extended protocol, in which a second statement is an error.
            closing(cursor.stream(query, self.values, size=PAGE)) as rows,  # type: ignore[type-var]
        ):
            elements = chain.from_iterable(self._distinct(rows))
            for chunk in batched(elements, chunk_size_of(self.run)):
                yield Keys.joined(chunk, self.key_type)

    def _distinct(self, rows: Iterator[tuple[Any, ...]]) -> Iterator[Iterable[str]]:
        """Leaves out repeats and nulls a page at a time, so that no line of Python runs for each
        key.
        """
        last = None
        while page := list(chain.from_iterable(islice(rows, PAGE))):
            new = dict.fromkeys(page)
            nulls = page.count(None) if None in new else 0
            new.pop(None, None)
            new.pop(last, None)
            last = page[-1]
            self.count += len(new)
            self.nulls += nulls
            self.repeated += len(page) - nulls - len(new)
            self.session.report(f"Selecting: {self.count:,} keys", 0)
            yield new

    def notes(self) -> Iterator[str]:
        if self.nulls:
            yield f"The selection gave {counted(self.nulls, 'row')} with a NULL key, left out."
        if self.repeated:
            rows = counted(self.repeated, "row")
            yield f"The selection repeats a key in {rows}. Each key counts once."

    def _find_type(self) -> str:
        with self._reading() as cursor:
            # The limit is a parameter, which forces the extended protocol.
            probe = f"SELECT * FROM ({self.query}\n) AS selected LIMIT ${len(self.values) + 1}"
            columns = cursor.execute(probe, [*self.values, 0]).description or []
            if len(columns) != 1:
                raise Refusal(f"The selection must give one column, the key, not {len(columns)}.")
            ((name, category),) = cursor.execute(
                "SELECT format_type(oid, -1), typcategory FROM pg_type WHERE oid = $1",
                [columns[0].type_code],
            )
        if name not in ENGINE_TYPES and category != "S":
            raise Refusal(f"The selection's keys are of type {name}. Use integer, text or uuid.")
        return str(name)

    @contextmanager
    def _reading(self) -> Iterator[psycopg.RawCursor[tuple[Any, ...]]]:
        try:
            with self.session.transaction(self.seconds, "READ ONLY"):
                self.session.watch_client()
                yield psycopg.RawCursor(self.connection)
                raise psycopg.Rollback  # Or a setting that the query changed would stay.
        except psycopg.errors.QueryCanceled as error:
            raise Refusal(
                f"The selection was stopped: {error.diag.message_primary}. "
                f"Its select_timeout is {self.seconds:g} s."
            ) from error
        except psycopg.Error as error:
            writes = isinstance(error, psycopg.errors.ReadOnlySqlTransaction)
            if is_transient(error) and not writes:
                raise
            reason = raised.explain(self.connection, error)
            raise Refusal(f"The selection failed: {reason}") from error
