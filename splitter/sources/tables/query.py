"""Builds one statement on a table, with the values that it binds."""

from collections.abc import Mapping, Sequence
from typing import Any

import psycopg

from splitter.engine.keys import Keys
from splitter.sources.connections import Connection
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.text import Bound, Sql
from splitter.sources.tables.frozen import enclosed

# Reading a range is faster than finding each key, where the keys are at least this share of it.
DENSE = 1 / 4


class Query:
    def __init__(self) -> None:
        self.values: list[Any] = []
        self.parts: list[str] = []

    def bind(self, value: object) -> str:
        self.values.append(value)
        return f"${len(self.values)}"

    def bind_texts(self, texts: Sequence[str]) -> str:
        """The subquery hides how many they are, so that the planner finds their rows by index."""
        return f"(SELECT {self.bind(list(texts))}::text[])"

    def of_the_user(self, expression: str, inputs: Mapping[str, Bound]) -> str:
        """Gives a user's expression, with the inputs that it names bound."""
        read = Sql.read(enclosed(expression))
        places = {
            name: self.bind(inputs[name].text) for name in sorted(read.names) if name in inputs
        }
        return read.written(inputs, places, in_a_chunk=True)

    def add(self, name: str, statement: str) -> str:
        """Adds a WITH query, and gives it a name that hides no table from the user's SQL."""
        name = f"loadsplitter_{name}_{len(self.parts)}"
        self.parts.append(f"{name} AS ({statement})")
        return name

    def among(
        self, columns: Sequence[str], key_type: KeyType, keys: Keys, one_by_one: bool = False
    ) -> str:
        """Gives the condition that these columns hold one of the keys.

        Taken `one_by_one`, each key is looked for in its own partition, and not in all.
        """
        if keys.type == "bigint" and _may_be_dense(keys):
            numbers = list(map(int, keys.elements))
            least, most = min(numbers), max(numbers)
            within = f"{columns[0]} BETWEEN {least} AND {most}"
            if keys.size == most - least + 1:
                return within
            if keys.size >= DENSE * (most - least):
                # The sum keeps the index from being searched for each key after all.
                listed = f"ANY({self.bind(keys.literal)}::bigint[])"
                return f"{within} AND {columns[0]} + 0::bigint = {listed}"
        if one_by_one:
            return f"{key_type.row(columns)} IN ({key_type.rows(self.bind(keys.literal))})"
        return key_type.among(columns, self.bind(keys.literal))

    def text(self, last: str) -> str:
        return f"WITH {', '.join(self.parts)} {last}" if self.parts else last

    def execute(self, connection: Connection, last: str) -> psycopg.RawCursor[tuple[Any, ...]]:
        return psycopg.RawCursor(connection).execute(self.text(last), self.values)


def keys_of(rows: str, key_text: str, unless_there_are: int | None = None) -> str:
    """Gives SQL for the keys of a WITH query's rows. It is NULL if their number says it all."""
    keys = f"ARRAY(SELECT {key_text} FROM {rows})"
    if unless_there_are is None:
        return keys
    return f"CASE WHEN (SELECT count(*) FROM {rows}) <> {unless_there_are} THEN {keys} END"


def _may_be_dense(keys: Keys) -> bool:
    """Looks only at the first key and the last, which spares reading them all."""
    inner = keys.literal[1:-1]
    first, last = inner.partition(",")[0], inner.rpartition(",")[2]
    return keys.size >= DENSE * abs(int(last) - int(first))
