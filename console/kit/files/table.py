"""One reader for every kind of file: finds the header, then yields the rows column by column."""

import gc
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import dropwhile, islice

from console.kit.files.delimited import SAMPLE_ROWS, Delimited
from console.kit.files.text import MEGABYTE, fold, require_size
from console.kit.files.workbook import SIGNATURES, Workbook
from console.kit.refusal import Refusal, quote

MAX_FILE = 250 * MEGABYTE
MAX_COLUMNS = 500
MAX_HEADING = 200
BATCH_CELLS = 100_000
FORMULA_GUARD = re.compile(r"'+[-=+@]")
ZERO_GUARD = re.compile(r'="([0-9]+)"')
TOTALS = re.compile(r"(((grand|sub) ?)?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class BadRow:
    line: int
    column: str
    problem: str

    def __str__(self) -> str:
        column = f", column {quote(self.column)}" if self.column else ""
        return f"Line {self.line}{column}: {self.problem}."


@dataclass
class Batch:
    lines: list[int] = field(default_factory=list)
    columns: list[list[str]] = field(default_factory=list)
    bad: list[BadRow] = field(default_factory=list)


class Table:
    def __init__(
        self,
        data: bytes,
        wanted: Collection[str] = (),
        sheet: str = "",
        header_line: int = 0,
        optional: Collection[str] = (),
    ) -> None:
        """Finds the header.

        `wanted` holds headings that the header should have, which tell it from title rows. Together
        with `optional`, they tell its sheet from a workbook's others.
        """
        require_size(len(data), MAX_FILE)
        self._wanted = set(map(fold, wanted))
        known = self._wanted.union(map(fold, optional))
        is_book = data.startswith(SIGNATURES)
        self.source = Workbook(data, sheet, known) if is_book else Delimited(data)
        rows = dropwhile(lambda each: each[0] < header_line, self._filled_rows())
        sample = list(islice(rows, SAMPLE_ROWS))
        if not sample:
            raise Refusal("The file is empty.", "file")
        index = 0 if header_line else _find_header([row for _, row in sample], wanted)
        self.header_line, header = sample[index]
        above = f"The header is on line {self.header_line}. The lines above it are left out."
        self.notes = [*self.source.notes, above] if index else list(self.source.notes)
        self._read_header(header, [row for _, row in sample[index + 1 :]])

    def batches(self) -> Iterator[Batch]:
        rows = dropwhile(lambda each: each[0] <= self.header_line, self._filled_rows())
        size = BATCH_CELLS // self._width
        following = list(islice(rows, 1))
        while following:
            with _collector_paused():
                current = [*following, *islice(rows, size)]
                following = list(islice(rows, 1))
                batch = self._batch(current, is_last=not following)
                del current
            yield batch

    def exact(self, column: int | None, cells: Iterable[str]) -> set[str]:
        """Gives those of a column's cells that a workbook holds as numbers, not as text."""
        return set() if column is None else self.source.exact(self._places[column], cells)

    def _filled_rows(self) -> Iterator[tuple[int, list[str]]]:
        return (each for each in self.source.rows() if "".join(each[1]).strip())

    def _read_header(self, header: list[str], below: list[list[str]]) -> None:
        self._header = header
        named = {place: " ".join(cell.split()) for place, cell in enumerate(header) if fold(cell)}
        if len(named) > MAX_COLUMNS:
            raise Refusal(f"The file has more than the limit of {MAX_COLUMNS} columns.", "file")
        for row in below:
            for place, cell in enumerate(row[: len(header)]):
                if cell.strip():
                    named.setdefault(place, f"Column {place + 1}")
        if not named:
            raise Refusal(f"Line {self.header_line} holds no headings.", "file")
        self._places = sorted(named)
        self._width = self._places[-1] + 1
        self._unnamed = [place for place in range(self._width) if place not in named]
        self.headings = [self._unguard(named[place]) for place in self._places]
        seen: set[str] = set()
        for heading in self.headings:
            if len(heading) > MAX_HEADING or fold(heading) in seen:
                problem = "is repeated" if fold(heading) in seen else "is too long"
                message = f"Line {self.header_line}: the heading {quote(heading)} {problem}."
                raise Refusal(message, "file")
            seen.add(fold(heading))

    def _batch(self, rows: list[tuple[int, list[str]]], is_last: bool) -> Batch:
        batch, good = Batch(), []
        totals = {line for line, row in rows[-3:] if is_last and self._is_totals(row)}
        for line, row in rows:
            if line in totals:
                batch.bad.append(BadRow(line, "", "this looks like a row of totals"))
            elif (len(row) != self._width or self._unnamed) and (problem := self._misfit(row)):
                batch.bad.append(BadRow(line, "", problem))
            elif row != self._header or self._width == 1:  # Joined files repeat their header.
                batch.lines.append(line)
                good.append(row)
        columns = list(zip(*good, strict=False)) or [()] * self._width
        batch.columns = [list(map(str.strip, columns[place])) for place in self._places]
        if self.source.has_guards:
            batch.columns = [list(map(self._unguard, column)) for column in batch.columns]
        return batch

    def _is_totals(self, row: list[str]) -> bool:
        """Says whether a row is a line of totals.

        It is only where the word stands for an id, since a company may be called Total.
        """
        keys = zip(self._header, row, strict=False)
        return any(
            TOTALS.fullmatch(cell.strip()) for name, cell in keys if fold(name) in self._wanted
        )

    def _misfit(self, row: list[str]) -> str:
        if len(row) < self._width or "".join(row[self._width :]).strip():
            return f"the row has {len(row)} cells, and the header {self._width}"
        stray = [place for place in self._unnamed if row[place].strip()]
        return f"column {stray[0] + 1} has a value but no heading" if stray else ""

    def _unguard(self, cell: str) -> str:
        """Undoes how CSV files keep a spreadsheet from changing text: '=A1 and ="01730"."""
        if not self.source.has_guards:
            return cell
        if digits := ZERO_GUARD.fullmatch(cell):
            return digits[1]
        return cell[1:] if FORMULA_GUARD.match(cell) else cell


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector.

    A batch's rows hold no cycles, and searching them for some would double the reading time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _find_header(rows: list[list[str]], wanted: Collection[str]) -> int:
    names = {fold(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    hits = [
        len(names.intersection(map(fold, row[: MAX_COLUMNS + 1]))) if count * 2 > max(filled) else 0
        for row, count in zip(rows, filled, strict=True)
    ]
    if any(hits):
        return hits.index(max(hits))
    return next(index for index, count in enumerate(filled) if count >= 0.75 * max(filled))
