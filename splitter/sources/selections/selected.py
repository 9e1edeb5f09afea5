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
from splitter.sources.selections.dealing import Dealing
from splitter.sources.session import Session
from splitter.sources.sql import text
from splitter.sources.sql.key_type import EXACT_TEXTS, KeyType
from splitter.sources.statements import raised

# Cutting the arrays in SQL took twice as long as cutting here, and sent nothing until it had all.
ELEMENTS = "SELECT {element} FROM ({query}\n) AS selected ({names})"
QUOTED = r"""'"' || replace(replace({text}, '\', '\\'), '"', '\"') || '"'"""
PAGE = 10_000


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
        self.query, self.values = text.selection(query, values).bind(values)
        self.count = self.nulls = self.repeated = 0
        self.key_type = self._find_type()
        self.is_unique = False
        """Set it where no key can repeat, which saves looking for repeats."""

    def __iter__(self) -> Generator[Keys, None, None]:
        return self.chunks(chunk_size_of(self.run))

    def chunks(self, size: int, dealing: Dealing | None = None) -> Generator[Keys, None, None]:
        """Yields the keys in their order, or as `dealing` orders them."""
        # Sorted, repeats are neighbours. Unsorted, the rows come page by page, as dealing likes.
        query = self._elements(is_sorted=not (dealing and self.is_unique))
        with self._reading() as cursor:
            if self.key_type.needs_exact_texts:
                cursor.execute(EXACT_TEXTS)
            # Streaming uses the extended protocol, in which a second statement is an error.
            with closing(cursor.stream(query, self.values, size=PAGE)) as rows:  # type: ignore[type-var]
                elements = chain.from_iterable(self._distinct(rows))
                for band in batched(elements, dealing.band if dealing else size):
                    for chunk in dealing.chunks(band) if dealing else [band]:
                        yield Keys.joined(chunk, self.key_type.engine_type)

    def _elements(self, is_sorted: bool) -> str:
        """Writes the query that gives each key as an element of an array."""
        columns = [f"selected.{name}" for name in self.key_type.names]
        order, element = ", ".join(columns), self.key_type.text_of(columns)
        if self.key_type.is_nested:
            element = f"CASE WHEN ({order}) IS NOT NULL THEN {element} END"
        if self.key_type.engine_type == "text":
            if not self.is_unique:
                # Equal keys may be spelled differently, as in citext, so all take the first's text.
                element = f"first_value({element}) OVER (PARTITION BY {order})"
            element = QUOTED.format(text=element)
        names = ", ".join(self.key_type.names)
        query = ELEMENTS.format(element=element, query=self.query, names=names)
        return f"{query} ORDER BY {order}" if is_sorted else query

    def _distinct(self, rows: Iterator[tuple[Any, ...]]) -> Iterator[Iterable[str]]:
        """Leaves out repeats and nulls a page at a time, so that no line of Python runs for each
        key.
        """
        last = None
        while page := list(chain.from_iterable(islice(rows, PAGE))):
            new = list(filter(None, page))
            nulls = len(page) - len(new)
            if new and not self.is_unique:
                once = dict.fromkeys(new)
                once.pop(last, None)
                last, new = new[-1], list(once)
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

    def _find_type(self) -> KeyType:
        with self._reading() as cursor:
            # The limit is a parameter, which forces the extended protocol.
            probe = f"SELECT * FROM ({self.query}\n) AS selected LIMIT ${len(self.values) + 1}"
            columns = cursor.execute(probe, [*self.values, 0]).description or []
            found = cursor.execute(
                "SELECT format_type(unnest($1::oid[]), -1)", [[each.type_code for each in columns]]
            )
            types = tuple(name for (name,) in found)
        if not types or "record" in types:
            raise Refusal(
                "The selection must give the key's columns, as in: SELECT a, b FROM item."
            )
        return KeyType(types)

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
