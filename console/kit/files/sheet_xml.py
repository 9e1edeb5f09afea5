"""What the workbook library does not tell of a sheet: formulas without a result, and zeros that
only a cell's format shows.
"""

import re
from collections.abc import Iterable, Iterator
from typing import IO
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from console.kit.files.cells import UNCALCULATED

PADDING = re.compile(r"0[0 -]*0")
SHOWN_PADDED = re.compile(r"0[0-9 -]*[0-9]")
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"

Marks = Iterator[tuple[int, dict[int, str]]]
"""Lines in order, each with its marks by column: `UNCALCULATED`, or a format such as 00000."""


def marks(archive: ZipFile, sheet: str) -> Marks:
    if "content.xml" in archive.namelist():
        return _open_document_marks(archive, sheet)
    return _excel_marks(archive, sheet)


def marked(rows: Iterable[list[str]], marks: Marks) -> Iterator[tuple[int, list[str]]]:
    """Numbers the rows, and applies their marks. A formula may lie past the last value."""
    numbered = enumerate(rows, start=1)
    for marked_line, found in marks:
        row: list[str] = []
        for line, cells in numbered:
            if line >= marked_line:
                row, marked_line = cells, line
                break
            yield line, cells
        row += [""] * (max(found, default=-1) + 1 - len(row))
        for place, mark in found.items():
            row[place] = mark if mark == UNCALCULATED else _padded(row[place], mark)
        yield marked_line, row
    yield from numbered


def _padded(text: str, form: str) -> str:
    if not text.isdigit() or len(text) > form.count("0"):
        return text
    digits = iter(text.zfill(form.count("0")))
    return "".join(next(digits) if char == "0" else char for char in form)


def _excel_marks(archive: ZipFile, sheet: str) -> Marks:
    padded = _padded_styles(archive)
    # Programs that write formulas without calculating them store 0, and ask for a calculation.
    settings = _elements(archive, "xl/workbook.xml", "{*}calcPr")
    is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings)
    line = 0
    for part in _parts(archive, sheet):
        for _, row in _rows(archive.open(part), "sheetData", "row"):
            line = int(row.get("r", line + 1))
            yield line, _marks_in(row, padded, is_stale)


def _marks_in(row: Element, padded: dict[str | None, str], is_stale: bool) -> dict[int, str]:
    namespace = row.tag.removesuffix("row")
    if not padded and next(row.iter(f"{namespace}f"), None) is None:
        return {}
    found, place = {}, -1
    for cell in row:
        place = _place(cell.attrib["r"]) if "r" in cell.attrib else place + 1
        result = cell.findtext(f"{namespace}v")
        is_text = cell.get("t") == "str" and result is not None
        has_result = is_text or (result and not (is_stale and result == "0"))
        if cell.find(f"{namespace}f") is not None and not has_result:
            found[place] = UNCALCULATED
        elif result and cell.get("s") in padded:
            found[place] = padded[cell.get("s")]
    return found


def _open_document_marks(archive: ZipFile, sheet: str) -> Marks:
    line = 1
    for table, row in _rows(archive.open("content.xml"), "table", "table-row"):
        if table.get(f"{TABLE}name") != sheet:
            continue
        found, place = {}, 0
        for cell in row:
            has_result = f"{OFFICE}value-type" in cell.attrib or len(cell)
            if f"{TABLE}formula" in cell.attrib and not has_result:
                found[place] = UNCALCULATED
            elif f"{OFFICE}value" in cell.attrib and SHOWN_PADDED.fullmatch(shown := _shown(cell)):
                found[place] = re.sub("[0-9]", "0", shown)
            place += int(cell.get(f"{TABLE}number-columns-repeated", 1))
        yield line, found
        line += int(row.get(f"{TABLE}number-rows-repeated", 1))


def _shown(cell: Element) -> str:
    return "".join(cell.itertext()).strip()


def _rows(xml: IO[bytes], table_tag: str, row_tag: str) -> Iterator[tuple[Element, Element]]:
    """Parses one row at a time, and gives it with its table. It is emptied afterwards."""
    table, table_tag, row_tag = Element(""), "}" + table_tag, "}" + row_tag
    for event, element in iterparse(xml, ["start", "end"]):
        if event == "start":
            if element.tag.endswith(table_tag):
                table = element
        elif element.tag.endswith(row_tag):
            yield table, element
            element.clear()
            del table[:]


def _padded_styles(archive: ZipFile) -> dict[str | None, str]:
    codes = {
        each.get("numFmtId"): re.sub(r'[\\"]', "", each.get("formatCode", ""))
        for each in _elements(archive, "xl/styles.xml", "{*}numFmts/{*}numFmt")
    }
    styles = _elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf")
    formats = {str(n): codes.get(each.get("numFmtId"), "") for n, each in enumerate(styles)}
    return {style: code for style, code in formats.items() if PADDING.fullmatch(code)}


def _parts(archive: ZipFile, sheet: str) -> list[str]:
    sheets = _elements(archive, "xl/workbook.xml", "{*}sheets/{*}sheet")
    attributes = [each.attrib for each in sheets if each.get("name") == sheet]
    ids = {value for each in attributes for name, value in each.items() if name.endswith("}id")}
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship")
    targets = [each.get("Target", "") for each in links if each.get("Id") in ids]
    return [each[1:] if each.startswith("/") else f"xl/{each}" for each in targets]


def _elements(archive: ZipFile, name: str, path: str) -> list[Element]:
    return fromstring(archive.read(name)).findall(path) if name in archive.namelist() else []


def _place(address: str) -> int:
    """Gives the column of an address such as AB12, counted from 0."""
    place = 0
    for letter in address.rstrip("0123456789"):
        place = place * 26 + ord(letter) - ord("A") + 1
    return place - 1
