"""What the form of a table job offers to choose from, and what its condition matches so far.

These ask the source from the web process, which need not have it. The names are then typed.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg

from console.kit.refusal import Refusal
from splitter.sources import connections, looking
from splitter.sources.connections import Connection
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import PLACE
from splitter.sources.sql.plans import estimated_rows
from splitter.sources.sql.text import Sql
from splitter.sources.tables import family
from splitter.sources.tables.frozen import enclosed

FIRST_MATCHES = 5
LONGEST_CELL = 100


class Picker:
    """`typed` holds the form's values, which may be wrong."""

    def __init__(self, typed: Mapping[str, Any]) -> None:
        self.sources = connections.known()
        self.source = str(typed["source"] or "").lower()
        if not self.source and len(self.sources) == 1:
            self.source = self.sources[0]
        self.table = str(typed["table"] or "")
        self.ticked, self.own_key = _lines(typed["children"]), _lines(typed["key"])
        self.assignments = typed["set"]
        self.problem = ""
        self.tables: list[str] = []
        self.columns: list[str] = []
        self.found_key: list[str] = []
        self.referring: dict[str, str] = {}
        if self.source:
            try:
                self._read()
            except Refusal as refusal:
                self.problem = str(refusal)

    @property
    def children(self) -> dict[str, str]:
        """The tables that refer to this one, each with its parent, and others that are ticked."""
        return {**dict.fromkeys(self.ticked, ""), **self.referring}

    @property
    def key_choices(self) -> list[str]:
        return list(dict.fromkeys([*self.own_key, *self.columns]))

    def _read(self) -> None:
        with _looking(self.source) as connection:
            self.tables = catalog.table_names(connection)
            if self.table:
                table = catalog.named(connection, self.table)
                self.columns = list(table.columns)
                self.found_key = [] if tuple(table.key) == PLACE else table.key
                self.referring = family.descendants(connection, table)
                self.ticked = [_as_shown(connection, name) for name in self.ticked]


@dataclass
class Matches:
    columns: list[str]
    rows: list[tuple[str | None, ...]]
    count: int
    is_exact: bool = True


def matches(source: str, name: str, where: str) -> Matches:
    """Gives PostgreSQL's estimate where counting takes too long."""
    if names := sorted(Sql.read(where).variables):
        raise Refusal(
            f"The matches depend on :{names[0]}. Each start of the job counts them first."
        )
    with _looking(source) as connection:
        table = catalog.named(connection, name)
        rows = f"FROM {table.sql} WHERE {enclosed(where or 'true')}"
        cells = ", ".join(catalog.abridged(table.columns, LONGEST_CELL))
        found = Matches(list(table.columns), [], estimated_rows(connection, f"SELECT {rows}"))
        try:
            found.rows = connection.execute(
                f"SELECT {cells} {rows} LIMIT {FIRST_MATCHES}"
            ).fetchall()
            ((found.count,),) = connection.execute(f"SELECT count(*) {rows}")
        except psycopg.errors.QueryCanceled:
            found.is_exact = False
    return found


@contextmanager
def _looking(source: str) -> Iterator[Connection]:
    with (
        looking.from_a_page(source) as connection,
        looking.harmlessly(connection, looking.PAGE_SECONDS),
    ):
        yield connection


def _as_shown(connection: Connection, name: str) -> str:
    with suppress(Refusal):
        return catalog.named(connection, name).shown
    return name


def _lines(value: object) -> list[str]:
    texts = value if isinstance(value, list) else [value or ""]
    return [line.strip() for text in texts for line in str(text).splitlines() if line.strip()]
