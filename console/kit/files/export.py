"""Writes rows as CSV, Excel or JSON. Text stays text: no cell becomes a formula."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any

import xlsxwriter

from console.kit.batches import batched
from console.kit.files.text import MEGABYTE
from console.kit.refusal import Refusal

FORMULA = re.compile(r"'*[-=+@]|[\t\r]|\s+[-=+@]")


@dataclass
class Export:
    headings: Sequence[str]
    rows: Iterable[Sequence[Any]]


def write_csv(export: Export) -> Iterator[bytes]:
    rows = chain([export.headings], export.rows)
    for block in batched(rows, 2000):
        text = io.StringIO()
        csv.writer(text).writerows(map(_csv_cell, row) for row in block)
        yield text.getvalue().encode()


def write_json(export: Export) -> Iterator[bytes]:
    yield b"["
    for number, row in enumerate(export.rows):
        entry = dict(zip(export.headings, row, strict=True))
        text = json.dumps(entry, default=plain, ensure_ascii=False)
        yield (",\n" if number else "\n").encode() + text.encode()
    yield b"\n]\n"


def write_xlsx(export: Export) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as file:
        with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(export.headings), 18)
            for line, row in enumerate(chain([export.headings], export.rows)):
                for place, value in enumerate(row):
                    if _write_cell(sheet, line, place, value):
                        raise Refusal(
                            f"Row {line + 1:,} is past what Excel holds: 1,048,576 rows, and "
                            "32,767 characters in a cell. Export as CSV instead."
                        )
        file.seek(0)
        while block := file.read(MEGABYTE):
            yield block


WRITERS: dict[str, Callable[[Export], Iterator[bytes]]] = {
    "csv": write_csv,
    "xlsx": write_xlsx,
    "json": write_json,
}


def plain(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case Decimal():
            return format(value, "f")
        case datetime():
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date():
            return value.isoformat()
    return str(value)


def _csv_cell(value: object) -> str:
    if value is None:
        return ""
    text = plain(value)
    return (
        f"'{text}" if not isinstance(value, int | float | Decimal) and FORMULA.match(text) else text
    )


def _write_cell(sheet: Any, line: int, place: int, value: object) -> int:
    """Writes one cell. Returns non-zero when the value does not fit."""
    if value is None or value == "":
        return 0
    if isinstance(value, bool):
        return sheet.write_boolean(line, place, value)
    if isinstance(value, int | float | Decimal) and len(plain(value).strip("-")) <= 15:
        return sheet.write_number(line, place, value)
    return sheet.write_string(line, place, plain(value))
