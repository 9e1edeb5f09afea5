"""What calamine does not tell of an .xlsx sheet: its extent, its errors, and padding with zeros."""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from console.kit.files.text import MEGABYTE
from console.kit.refusal import Refusal

MAX_UNPACKED = 500 * MEGABYTE
MAX_CELLS = 20_000_000
FILLED_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')
PADDING = re.compile(r"0[0 -]*0")

Marks = dict[int, dict[int, str]]
"""By column, then line: an error such as #DIV/0!, or a format such as 00000."""


def require_bounds(archive: ZipFile) -> None:
    """Refuses a sheet that spans too many cells.

    Calamine allocates a sheet's whole rectangle, so one far-off cell could take all memory.
    """
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
        limit = MAX_UNPACKED // MEGABYTE
        raise Refusal(f"The workbook unpacks to more than the limit of {limit} MB.", "file")
    for name in archive.namelist():
        columns, last_row = {b"A"}, 0
        for block in _blocks(archive, name) if name.startswith("xl/worksheets/") else []:
            if found := FILLED_CELL.findall(block):
                columns.update(column for column, _ in found)
                last_row = max(last_row, int(found[-1][1]))
        if last_row * (max(map(_place, columns)) + 1) > MAX_CELLS:
            raise Refusal(f"A sheet spans more than the limit of {MAX_CELLS:,} cells.", "file")


def marks(archive: ZipFile, sheet: str) -> Marks:
    found: Marks = defaultdict(dict)
    padded = _padded_styles(archive)
    styled = rb'|s="(%b)"[^>]*(?<!/)>' % b"|".join(padded) if padded else rb"|(?!)()"
    cell = re.compile(
        rb'<c r="([A-Z]+)([0-9]+)"[^>]*? (?:t="e"[^>]*>.{0,9000}?<v>(#[^<]*)%b)' % styled, re.DOTALL
    )
    for part in _parts(archive, sheet):
        for block in _blocks(archive, part):
            for column, line, error, style in cell.findall(block):
                found[_place(column)][int(line)] = error.decode() or padded[style]
    return found


def shown(mark: str, text: str) -> str:
    if mark.startswith("#"):
        return mark
    if not text.isdigit() or len(text) > mark.count("0"):
        return text
    digits = iter(text.zfill(mark.count("0")))
    return "".join(next(digits) if char == "0" else char for char in mark)


def _padded_styles(archive: ZipFile) -> dict[bytes, str]:
    codes = {
        each.get("numFmtId"): re.sub(r'[\\"]', "", each.get("formatCode", ""))
        for each in _elements(archive, "xl/styles.xml", "{*}numFmts/{*}numFmt")
    }
    styles = _elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf")
    formats = {b"%d" % n: codes.get(each.get("numFmtId"), "") for n, each in enumerate(styles)}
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


def _blocks(archive: ZipFile, name: str) -> Iterator[bytes]:
    """Reads a sheet's XML in blocks. They overlap, so that no cell is cut in two."""
    tail = b""
    with archive.open(name) as part:
        while block := part.read(MEGABYTE):
            yield tail + block
            tail = block[-10_000:]


def _place(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1
