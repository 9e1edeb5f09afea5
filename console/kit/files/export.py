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

from console.kit.batches import batched
from console.kit.files.text import MEGABYTE
from console.kit.refusal import Refusal

FORMULA = re.compile(r"^(?:'*[-=+@]|[\t\r]|[ \n][ \t\r\n]*[-=+@])")
"""A text that a spreadsheet would take for a formula. In CSV it gets an apostrophe."""
BLOCK_ROWS = 2000


@dataclass
class Export:
    headings: Sequence[str]
    rows: Iterable[Sequence[Any]]

    def csv_lines(self) -> Iterator[bytes]:
        return map(_csv_lines, batched(self.rows, BLOCK_ROWS))

    def json_objects(self) -> Iterator[bytes]:
        """Gives the rows in blocks. A comma stands between two rows of one block."""
        for block in batched(self.rows, BLOCK_ROWS):
            entries = (dict(zip(self.headings, row, strict=True)) for row in block)
            texts = (json.dumps(each, default=plain, ensure_ascii=False) for each in entries)
            yield ",\n".join(texts).encode()


def write_csv(export: Export) -> Iterator[bytes]:
    blocks = export.csv_lines()
    # With the first rows, so that a query that fails does so before anything is sent.
    yield _csv_lines([export.headings]) + next(blocks, b"")
    yield from blocks


def write_json(export: Export) -> Iterator[bytes]:
    blocks = export.json_objects()
    first = next(blocks, b"")
    yield b"[\n" + first if first else b"["
    for block in blocks:
        yield b",\n" + block
    yield b"\n]\n"


def write_xlsx(export: Export) -> Iterator[bytes]:
    import xlsxwriter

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


def _csv_lines(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue().encode()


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
