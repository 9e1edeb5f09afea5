"""The rows of an Excel or OpenDocument sheet, as the text that a clean CSV file would hold."""

import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import islice
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetVisibleEnum,
    WorksheetNotFound,
)

from console.kit.files import advice, xlsx
from console.kit.files.cells import PLAIN_NUMBER
from console.kit.files.delimited import SAMPLE_ROWS
from console.kit.files.text import fold, tidy
from console.kit.refusal import Refusal, quote, some, unknown

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Workbook:
    separator = ""
    has_guards = False

    def __init__(self, data: bytes, sheet: str, headings: Collection[str]) -> None:
        """Opens a sheet.

        Without a name, it takes the only one with data, or else with one of the headings.
        """
        try:
            archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(SIGNATURES[0]) else None
            if archive:
                xlsx.require_bounds(archive)
            book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            names = [sheet] if sheet else _filled_sheets(book)
            self._sheet = _load(book, _choose(book, names, headings))
            self._marks = xlsx.marks(archive, self._sheet.name) if archive else {}
        except WorksheetNotFound as error:
            raise unknown("sheet", sheet, book.sheet_names, "sheet") from error
        except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
            raise Refusal(f"The file cannot be read as a workbook: {error}.", "file") from error
        self.share_read = 0.0
        others = some([quote(name) for name in names if name != self._sheet.name])
        note = f"The sheet {quote(self._sheet.name)} is read. Sheets left out: {others}."
        self.notes = [note] if others else []
        self._typed: dict[int, set[str]] = defaultdict(set)

    def exact(self, place: int, cells: Iterable[str]) -> set[str]:
        """Gives the cells that are numbers in the workbook, whose decimal mark is never
        in doubt.
        """
        return set(filter(PLAIN_NUMBER.fullmatch, cells)) - self._typed[place]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        if self._sheet.end is None:
            return
        for line, row in enumerate(self._sheet.iter_rows(), start=1):
            self.share_read = line / (self._sheet.end[0] + 1)
            row = [""] * (self._sheet.end[1] + 1 - len(row)) + row  # Empty columns to its left.
            texts = [_text(cell) for cell in row]
            for place, cell in enumerate(row):
                if isinstance(cell, str) and PLAIN_NUMBER.fullmatch(text := texts[place].strip()):
                    self._typed[place].add(text)
            for place, marks in self._marks.items():
                if line in marks and place < len(texts):
                    texts[place] = xlsx.shown(marks[line], texts[place])
            yield line, texts


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _filled_sheets(book: CalamineWorkbook) -> list[str]:
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if len(names) > 1:
        return [name for name in names if _load(book, name).end] or names[:1]
    return names


def _choose(book: CalamineWorkbook, names: list[str], headings: Collection[str]) -> str:
    def has_heading(name: str) -> bool:
        rows = islice(_load(book, name).iter_rows(), SAMPLE_ROWS)
        return any(fold(str(cell)) in headings for row in rows for cell in row if cell)

    if len(names) > 1:
        names = list(filter(has_heading, names)) or names
    if len(names) != 1:
        listed = some([quote(name) for name in names])
        remedy = f"Choose one with {advice.option('sheet')}."
        raise Refusal(f"The workbook has the sheets {listed}. {remedy}", "sheet")
    return names[0]


def _text(cell: object) -> str:
    match cell:
        case str():
            return tidy(cell)
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))  # It may be an id of sixteen digits.
        case float():
            # Fifteen digits are all that a spreadsheet shows; the rest is binary noise.
            return format(Decimal(f"{cell:.15g}"), "f")
        case datetime():
            return cell.isoformat(" ")
    return str(cell)
