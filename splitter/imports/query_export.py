"""An export whose CSV and JSON PostgreSQL writes, since Python takes ten times as long."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet
from psycopg.postgres import types
from psycopg.sql import Literal

from console.kit.copying import blocks_of_lines
from console.kit.files.export import FORMULA, Export

INTEGERS = {"int2", "int4", "int8"}
NUMBERS = {*INTEGERS, "numeric", "float4", "float8"}
# Matching each text would double the time, so the first character is looked at first.
FORMULA_STARTS = ",".join(str(code) for code in range(128) if FORMULA.match(chr(code) + "="))
# JSON holds no control characters, so with these COPY has nothing to quote.
VERBATIM = r"FORMAT csv, DELIMITER E'\x01', QUOTE E'\x02'"


@dataclass
class QueryExport(Export):
    values: QuerySet[Any, Any]

    def csv_lines(self) -> Iterator[bytes]:
        def cells(columns: list[tuple[str, str]]) -> str:
            return ", ".join(_csv_cell(name, kind) for name, kind in columns)

        for block in self._copy(cells, "FORMAT csv"):
            yield b"\r\n".join(block) + b"\r\n"

    def json_objects(self) -> Iterator[bytes]:
        def entry(columns: list[tuple[str, str]]) -> str:
            keys = (json.dumps(heading, ensure_ascii=False) + ": " for heading in self.headings)
            pairs = (
                f"{Literal(key).as_string()} || {_json_value(*column)}"
                for key, column in zip(keys, columns, strict=True)
            )
            return f"'{{' || array_to_string(ARRAY[{', '.join(pairs)}], ', ') || '}}'"

        return map(b",\n".join, self._copy(entry, VERBATIM))

    def types(self) -> list[str]:
        """Gives PostgreSQL's name for each column's type."""
        if not (query := self._query()):
            return ["text"] * len(self.headings)
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM ({query}) AS query LIMIT 0")
            found = [types.get(column.type_code) for column in cursor.description]
        return [each.name if each else "text" for each in found]

    def _copy(
        self, select: Callable[[list[tuple[str, str]]], str], options: str
    ) -> Iterator[list[Any]]:
        """Gives blocks of lines without their ends. `select` takes the columns' names and types."""
        if not (query := self._query()):
            return
        names = [f"c{place}" for place in range(len(self.headings))]
        # OFFSET keeps the planner from working a column out anew wherever it is mentioned.
        source = f"(SELECT * FROM ({query}) AS query ({', '.join(names)}) OFFSET 0) AS export"
        cells = select(list(zip(names, self.types(), strict=True)))
        statement = f"COPY (SELECT {cells} FROM {source}) TO STDOUT ({options})"
        with connection.wrap_database_errors:
            for lines in blocks_of_lines(connection.connection, statement):
                yield [line[:-1] for line in lines]

    def _query(self) -> str:
        """Gives no SQL for a query that Django knows to be empty."""
        try:
            return connection.ops.compose_sql(*self.values.query.sql_with_params())  # type: ignore[attr-defined]
        except EmptyResultSet:
            return ""


def _plain(name: str, kind: str) -> str:
    """Writes SQL for a value's text, as `export.plain` gives it."""
    if kind == "timestamptz":
        spelled = f"""to_char({name} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"""
        return f"replace({spelled}, '.000000', '')"
    return f"to_char({name}, 'YYYY-MM-DD')" if kind == "date" else f"{name}::text"


def _csv_cell(name: str, kind: str) -> str:
    text = _plain(name, kind)
    if kind in {*NUMBERS, "bool", "date", "timestamptz"}:
        return text
    is_formula = (
        f"ascii({text}) IN ({FORMULA_STARTS}) AND {text} ~ {Literal(FORMULA.pattern).as_string()}"
    )
    # COPY would put an empty text between quotes.
    return f"CASE WHEN {is_formula} THEN chr(39) || {text} ELSE nullif({text}, '') END"


def _json_value(name: str, kind: str) -> str:
    # A decimal is a string, because most readers of JSON would round a number.
    is_native = kind in {*NUMBERS, "bool"} - {"numeric"}
    return f"coalesce(to_json({name if is_native else _plain(name, kind)})::text, 'null')"
