"""How a source's keys, of any type and any number of columns, pass through the engine.

The engine stores integers and UUIDs as they are, and any other key as its text. The text of a key
of several columns is an array of its columns' texts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

ENGINE_TYPES = {"smallint": "bigint", "integer": "bigint", "bigint": "bigint", "uuid": "uuid"}
TEXT_TYPES = ("text", "character varying", "bpchar", "citext")
# A source may be set to round its floats, or to write dates in a way that reads back as others.
EXACT_TEXTS = """
    SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres
"""
IN_UTC = "CASE WHEN isfinite({0}) THEN ({0} AT TIME ZONE 'UTC') || ' UTC' ELSE {0}::text END"


@dataclass(frozen=True)
class KeyType:
    """Its methods write SQL. In them, `ids` is SQL that gives an array of the engine's keys."""

    types: tuple[str, ...]

    def __str__(self) -> str:
        return self.types[0] if len(self.types) == 1 else f"({', '.join(self.types)})"

    @property
    def engine_type(self) -> str:
        return ENGINE_TYPES.get(str(self), "text")

    @property
    def is_nested(self) -> bool:
        """Whether the keys cannot stand in one array of their own type."""
        return len(self.types) > 1 or self.types[0].endswith("[]")

    @property
    def needs_exact_texts(self) -> bool:
        return any(each not in (*ENGINE_TYPES, *TEXT_TYPES) for each in self.types)

    @property
    def names(self) -> list[str]:
        """Names for the key's columns, for a query that gives them."""
        return [f"key{number}" for number in range(1, len(self.types) + 1)]

    def text_of(self, columns: Sequence[str]) -> str:
        """Gives the key's text, which is the same in every session and time zone."""
        texts = [
            IN_UTC.format(column) if type == "timestamp with time zone" else column
            for column, type in zip(columns, self.types, strict=True)
        ]
        return packed(texts) if self.is_nested else f'({texts[0]})::text COLLATE "C"'

    def values_of(self, text: str) -> list[str]:
        """Gives the key's columns from its text."""
        if not self.is_nested:
            return [f"{text}::{self.types[0]}"]
        return values_in(f"({text}::text[])", self.types)

    def rows(self, ids: str) -> str:
        """Selects the keys, in their own types."""
        if not self.is_nested:
            return f"SELECT unnest({self.arrays(ids)})"
        return unpacked(f"{ids}::text[]", self.types)

    def arrays(self, ids: str) -> str:
        """Gives the keys as one array for each of their columns."""
        if not self.is_nested:
            return f"({ids}::{self.types[0]}[])"
        rows = f"({self.rows(ids)}) AS keys ({', '.join(self.names)})"
        return ", ".join(f"ARRAY(SELECT {name} FROM {rows})" for name in self.names)

    def among(self, columns: Sequence[str], ids: str) -> str:
        """Gives the condition that these columns hold one of the keys."""
        keys = self.rows(ids) if self.is_nested else self.arrays(ids)
        return f"{self.row(columns)} = ANY({keys})"

    def row(self, columns: Sequence[str]) -> str:
        """Gives the columns in the key's types, because a domain may lack their equality."""
        casts = (f"{column}::{type}" for column, type in zip(columns, self.types, strict=True))
        return f"({', '.join(casts)})"


def packed(values: Sequence[str]) -> str:
    """Gives SQL for one text that holds these values."""
    texts = ", ".join(f'({value})::text COLLATE "C"' for value in values)
    return f"ARRAY[{texts}]::text"


def values_in(texts: str, types: Sequence[str]) -> list[str]:
    """Gives SQL for each value in an array of texts."""
    return [f"{texts}[{place}]::{type}" for place, type in enumerate(types, start=1)]


def unpacked(texts: str, types: Sequence[str]) -> str:
    """Selects a row of these types for each element of an array of `packed` texts."""
    values = ", ".join(values_in("texts", types))
    # OFFSET keeps each text from being parsed once for each of its values.
    return f"SELECT {values} FROM (SELECT unnest({texts})::text[] OFFSET 0) AS packed (texts)"
