"""The program that `workbook.py` starts. It writes a sheet's rows to a file, as lines of JSON."""

import json
import resource
import sys
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from console.kit.files import sheet_xml
from console.kit.files.cells import EXACT
from console.kit.files.delimited import MAX_CELL, SAMPLE_ROWS
from console.kit.files.text import MEGABYTE, fold, tidy
from console.kit.files.workbook import too_large
from console.kit.refusal import Refusal, quote, require_known, some

MAX_UNPACKED = 500 * MEGABYTE


def read(
    book: str, output: str, sheet: str, headings: list[str], most: int, option: str
) -> dict[str, Any]:
    archive = zipfile.ZipFile(book) if zipfile.is_zipfile(book) else None
    if archive and sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
        limit = MAX_UNPACKED // MEGABYTE
        raise Refusal(f"The workbook unpacks to more than the limit of {limit} MB.", "file")
    workbook = CalamineWorkbook.from_path(book)
    require_known("sheet", [sheet] if sheet else [], workbook.sheet_names, "sheet")
    names = [sheet] if sheet else _filled_sheets(workbook)
    name = _choose(workbook, names, headings, option)
    marks = sheet_xml.marks(archive, name) if archive else iter(())
    last_line = 1
    with Path(output).open("w") as file:
        for last_line, row in sheet_xml.marked(_rows(workbook, name), marks):
            if max(map(len, row), default=0) > MAX_CELL:
                problem = f"a cell is longer than the limit of {MAX_CELL:,} characters"
                raise Refusal(f"Line {last_line}: {problem}.", "file")
            if any(row):
                file.write(json.dumps([last_line, row]) + "\n")
                if 0 < most < last_line:
                    break
    others = some([quote(each) for each in names if each != name])
    notes = [f"The sheet {quote(name)} is read. Sheets left out: {others}."] if others else []
    return {"notes": notes, "last_line": last_line}


def _rows(book: CalamineWorkbook, name: str) -> Iterator[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.end:
        width = sheet.end[1] + 1
        for row in sheet.iter_rows(preserve_errors=True):
            # The library leaves out the empty columns on the left.
            yield [""] * (width - len(row)) + ["" if cell == "" else _text(cell) for cell in row]


def _filled_sheets(book: CalamineWorkbook) -> list[str]:
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if len(names) > 1:
        return [name for name in names if next(_rows(book, name), None)] or names[:1]
    return names


def _choose(
    book: CalamineWorkbook, names: list[str], headings: Collection[str], option: str
) -> str:
    def has_heading(name: str) -> bool:
        rows = islice(_rows(book, name), SAMPLE_ROWS)
        return any(fold(cell) in headings for row in rows for cell in row if cell)

    if len(names) > 1:
        names = list(filter(has_heading, names)) or names
    if len(names) != 1:
        listed = some([quote(name) for name in names])
        raise Refusal(f"The workbook has the sheets {listed}. Choose one with {option}.", "sheet")
    return names[0]


def _text(cell: object) -> str:
    match cell:
        case str():
            return tidy(cell).replace(EXACT, "")
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))  # It may be an id of sixteen digits.
        case float():
            # Fifteen digits are all that a spreadsheet shows; the rest is binary noise.
            text = format(Decimal(f"{cell:.15g}"), "f")
            return EXACT + text if "." in text else text
        case datetime():
            return cell.isoformat(" ")
        case CellError():
            return cell.value
    return str(cell)


def main() -> None:
    request = json.load(sys.stdin)
    memory = request.pop("memory")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The process is already held to less.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    try:
        try:
            answer = read(**request)
        except MemoryError as error:
            raise too_large() from error
        except CalamineError as error:
            raise Refusal(f"The file cannot be read as a workbook: {error}.", "file") from error
    except Refusal as refusal:
        answer = {"refusal": str(refusal), "field": refusal.field}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
