"""One reader for every kind of file: finds the header, and names the columns."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count, dropwhile, islice

from console.kit.files.cells import EXACT
from console.kit.files.delimited import SAMPLE_ROWS, Delimited, unguarded
from console.kit.files.text import MEGABYTE, fold, require_size
from console.kit.files.workbook import SIGNATURES, Workbook
from console.kit.refusal import Refusal, quote
from console.kit.wording import counted

MAX_FILE = 250 * MEGABYTE
MAX_COLUMNS = 500
MAX_HEADING = 200
TOTALS = re.compile(r"(((grand|sub) ?)?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class BadRow:
    line: int
    column: str
    problem: str

    def __str__(self) -> str:
        column = f", column {quote(self.column)}" if self.column else ""
        return f"Line {self.line}{column}: {self.problem}."


@dataclass(frozen=True)
class Layout:
    """Where the table is in the file, as far as the user has said."""

    sheet: str = ""
    header_line: int = 0
    no_header: bool = False
    encoding: str = ""
    last_line: int = 0
    """A preview needs no more than the first row past this line."""


class Table:
    def __init__(
        self, data: bytes, layout: Layout, wanted: Collection[str], optional: Collection[str] = ()
    ) -> None:
        """Finds the header.

        `wanted` holds headings that the header should have, which tell it from title rows. Together
        with `optional`, they tell its sheet from a workbook's others.
        """
        require_size(len(data), MAX_FILE)
        self._wanted = set(map(fold, wanted))
        self.source: Workbook | Delimited
        if data.startswith(SIGNATURES):
            known = self._wanted.union(map(fold, optional))
            self.source = Workbook(data, layout.sheet, known, layout.last_line)
        else:
            self.source = Delimited(data, layout.encoding)
        self.notes = list(self.source.notes)
        filled = (each for each in self.source.rows() if "".join(each[1]).strip())
        rows = dropwhile(lambda each: each[0] < layout.header_line, filled)
        sample = [(line, self._narrow(line, row)) for line, row in islice(rows, SAMPLE_ROWS)]
        if not sample:
            raise Refusal("The file is empty.", "file")
        if layout.no_header:
            sample.insert(0, (sample[0][0] - 1, [""] * len(sample[0][1])))
        is_told = layout.header_line or layout.no_header
        index = 0 if is_told else _find_header([row for _, row in sample], self._wanted)
        self.header_line, self.header = sample[index]
        if index:
            self.notes.append(
                f"The header is on line {self.header_line}. The lines above it are left out."
            )
        self._read_header([row for _, row in sample[index + 1 :]])
        self.sample = [
            (line, [self._clean(row[place]) for place in self.places])
            for line, row in sample[index + 1 :]
            if not self.misfit(row)
        ]
        """The first rows below the header, as the file spells them."""

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        return dropwhile(lambda each: each[0] <= self.header_line, self.source.rows())

    def word_for_totals(self, row: list[str]) -> str:
        """Gives the word that marks a row as a line of totals, if it has one.

        It counts only where it stands for an id, since a company may be called Total.
        """
        keys = zip(self.header, row, strict=False)
        ids = (cell.strip() for name, cell in keys if fold(name) in self._wanted)
        return next(filter(TOTALS.fullmatch, ids), "")

    def misfit(self, row: list[str]) -> str:
        """Says why a row cannot be cut into the header's columns, if it cannot."""
        if len(row) < self.width or "".join(row[self.width :]).strip():
            return f"the row has {counted(len(row), 'cell')}, and the header {self.width}"
        stray = [place for place in self.unnamed if row[place].strip()]
        return f"column {stray[0] + 1} has a value but no heading" if stray else ""

    def _narrow(self, line: int, row: list[str]) -> list[str]:
        """Cuts a row to the limit of columns, past which it may have only empty cells."""
        if "".join(row[MAX_COLUMNS:]).strip():
            raise Refusal(f"Line {line} has more than the limit of {MAX_COLUMNS} columns.", "file")
        return row[:MAX_COLUMNS]

    def _read_header(self, below: list[list[str]]) -> None:
        named = {
            place: " ".join(self._clean(cell).split())
            for place, cell in enumerate(self.header)
            if fold(cell)
        }
        for row in below:
            for place, cell in enumerate(row[: len(self.header)]):
                if cell.strip():
                    named.setdefault(place, f"Column {place + 1}")
        if not named:
            raise Refusal(f"Line {self.header_line} holds no headings.", "file")
        self.places = sorted(named)
        self.width = self.places[-1] + 1
        self.unnamed = [place for place in range(self.width) if place not in named]
        self.headings: list[str] = []
        taken, seen = set(map(fold, named.values())), set()
        for heading in map(named.__getitem__, self.places):
            if len(heading) > MAX_HEADING:
                message = f"Line {self.header_line}: the heading {quote(heading)} is too long."
                raise Refusal(message, "file")
            name = heading
            if fold(heading) in seen:
                name = next(each for n in count(2) if fold(each := f"{heading} ({n})") not in taken)
                self.notes.append(
                    f"The heading {quote(heading)} is repeated. "
                    f"The later column is called {quote(name)}."
                )
            taken.add(fold(name))
            seen.add(fold(name))
            self.headings.append(name)

    def _clean(self, cell: str) -> str:
        cell = cell.removeprefix(EXACT).strip()
        return unguarded(cell) if self.source.has_guards else cell


def _find_header(rows: list[list[str]], wanted: set[str]) -> int:
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    hits = [
        len(wanted.intersection(map(fold, row))) if cells * 2 > max(filled) else 0
        for row, cells in zip(rows, filled, strict=True)
    ]
    if any(hits):
        return hits.index(max(hits))
    return next(index for index, cells in enumerate(filled) if cells >= 0.75 * max(filled))
