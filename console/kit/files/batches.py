"""Cuts a table's rows into batches of columns, for Polars to work on."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import polars as pl

from console.kit.files.delimited import GUARDS
from console.kit.files.table import BadRow, Table
from console.kit.files.text import MEGABYTE

BATCH_SIZE = 16 * MEGABYTE
CELL_SIZE = 24
"""What a cell takes in memory, beside its text."""
# A row goes to Polars as one text, which is much quicker than cell by cell. No cell holds a NUL.
JOINT = "\0"
BLANK = JOINT + " \t\r\n"
CLOSING_ROWS = 3
"""How far from its end a file may have a row of totals."""


@dataclass
class Batch:
    lines: pl.Series
    columns: list[pl.Series]
    misfits: list[BadRow]
    """The rows that cannot be cut into the header's columns."""
    totals: dict[int, str]
    """The lines that hold totals, each with the word that stands in place of its id."""


def read_batches(table: Table, rows: Iterable[tuple[int, list[str]]]) -> Iterator[Batch]:
    lines: list[int] = []
    texts: list[str] = []
    room, row_size = BATCH_SIZE, CELL_SIZE * (table.width + 4)
    for line, row in rows:
        text = JOINT.join(row)
        if text.strip(BLANK):
            lines.append(line)
            texts.append(text)
            room -= len(text) + row_size
            if room < 0:
                yield _batch(table, lines[:-CLOSING_ROWS], texts[:-CLOSING_ROWS], {})
                lines, texts, room = lines[-CLOSING_ROWS:], texts[-CLOSING_ROWS:], BATCH_SIZE
    closing = zip(lines[-CLOSING_ROWS:], texts[-CLOSING_ROWS:], strict=True)
    words = {line: table.word_for_totals(text.split(JOINT)) for line, text in closing}
    yield _batch(table, lines, texts, {line: word for line, word in words.items() if word})


def _batch(table: Table, lines: list[int], texts: list[str], totals: dict[int, str]) -> Batch:
    rows = pl.DataFrame({"line": lines, "text": texts}, {"line": pl.Int32, "text": pl.String})
    # The last part holds whatever lies past the header's columns.
    rows = rows.hstack(rows["text"].str.splitn(JOINT, table.width + 1).struct.unnest())
    parts = [pl.col(name) for name in rows.columns[2:]]
    spare = [parts[place] for place in [*table.unnamed, table.width]]
    is_filled = (part.str.contains(r"[^\s\x00]") for part in spare)
    suspects = rows.filter(pl.any_horizontal(parts[-2].is_null(), *is_filled))
    misfits = []
    for line, text in suspects.select("line", "text").iter_rows():
        if line not in totals and (problem := table.misfit(text.split(JOINT))):
            misfits.append(BadRow(line, "", problem))
    is_good = ~pl.col("line").is_in([*totals, *(row.line for row in misfits)])
    if table.width > 1:
        is_good &= pl.col("text") != JOINT.join(table.header)  # Joined files repeat their header.
    cells = [parts[place].str.strip_chars() for place in table.places]
    if table.source.has_guards and rows["text"].str.contains("""'[-=+@]|="[0-9]""").any():
        for guard in GUARDS:
            cells = [each.str.replace(guard, "$1") for each in cells]
    line_numbers, *columns = rows.filter(is_good).select("line", *cells).get_columns()
    return Batch(line_numbers, columns, misfits, totals)


class Spool:
    """Keeps batches on disk, so that a file is parsed once and is never in memory as columns."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.count = file, 0

    def add(self, batch: Batch) -> None:
        packed = pl.DataFrame([batch.lines, *batch.columns]).write_ipc_stream(
            None, compression="lz4"
        )
        pickle.dump((packed.getvalue(), batch.misfits, batch.totals), self._file)
        self.count += 1

    def __iter__(self) -> Iterator[Batch]:
        self._file.seek(0)
        for _ in range(self.count):
            packed, misfits, totals = pickle.load(self._file)
            lines, *columns = pl.read_ipc_stream(packed).get_columns()
            yield Batch(lines, columns, misfits, totals)


@contextmanager
def spool() -> Iterator[Spool]:
    with tempfile.SpooledTemporaryFile(MEGABYTE) as file:
        yield Spool(file)
