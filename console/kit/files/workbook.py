"""The rows of an Excel or OpenDocument sheet, as the text that a clean CSV file would hold."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetVisibleEnum,
    WorksheetNotFound,
)

from console.kit.files.text import MEGABYTE, tidy
from console.kit.refusal import Refusal, quote, some, unknown

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED = 500 * MEGABYTE
MAX_CELLS = 20_000_000
FILLED_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')


class Workbook:
    separator = ""
    has_guards = False

    def __init__(self, data: bytes, sheet: str = "") -> None:
        try:
            if data.startswith(SIGNATURES[0]):
                _require_bounds(data)
            book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            self._sheet = _load(book, sheet or _only_sheet(book))
        except WorksheetNotFound as error:
            raise unknown("sheet", sheet, book.sheet_names, "sheet") from error
        except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
            raise Refusal(f"The file cannot be read as a workbook: {error}.", "file") from error
        self.share_read = 0.0

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        if self._sheet.end is None:
            return
        for line, row in enumerate(self._sheet.iter_rows(), start=1):
            self.share_read = line / (self._sheet.end[0] + 1)
            yield line, [_text(cell) for cell in row]


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _only_sheet(book: CalamineWorkbook) -> str:
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if len(names) > 1:
        names = [name for name in names if _load(book, name).end] or names[:1]
    if len(names) != 1:
        listed = some([quote(name) for name in names])
        raise Refusal(f"The workbook has the sheets {listed}. Choose one with --sheet.", "sheet")
    return names[0]


def _require_bounds(data: bytes) -> None:
    """Calamine allocates a sheet's whole rectangle, so one far-off cell could take all memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
            limit = MAX_UNPACKED // MEGABYTE
            raise Refusal(f"The workbook unpacks to more than the limit of {limit} MB.", "file")
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and _area(archive, name) > MAX_CELLS:
                raise Refusal(f"A sheet spans more than the limit of {MAX_CELLS:,} cells.", "file")


def _area(archive: zipfile.ZipFile, name: str) -> int:
    columns, last_row, tail = {b""}, 0, b""
    with archive.open(name) as part:
        while block := part.read(MEGABYTE):
            if found := FILLED_CELL.findall(tail + block):
                columns.update(column for column, _ in found)
                last_row = max(last_row, int(found[-1][1]))
            tail = block[-200:]
    widest = max(columns, key=lambda letters: (len(letters), letters))
    return last_row * sum((letter - 64) * 26**place for place, letter in enumerate(widest[::-1]))


def _text(cell: object) -> str:
    match cell:
        case str():
            return tidy(cell)
        case bool():
            return str(cell).lower()
        case float():
            # Fifteen digits are all that a spreadsheet shows; the rest is binary noise.
            return format(Decimal(f"{cell:.15g}"), "f")
        case datetime():
            return cell.isoformat(" ")
    return str(cell)
