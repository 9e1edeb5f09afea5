"""Reads a table's rows, checks and converts them by column, and copies them to the database."""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO

import polars as pl

from console.kit.files.batches import Batch, Spool, read_batches, spool
from console.kit.files.table import BadRow, Table
from splitter.imports.fields import Column
from splitter.imports.file_rows import FileRows
from splitter.imports.kind_registry import Kind
from splitter.imports.options import Options
from splitter.imports.reading.conversion import FAILED_FORMULA, Reader
from splitter.imports.reading.outcome import Outcome, Report

FIRST_ROWS = 8
MOST_HASHED = 4_000_000


class Staging:
    """Goes through the rows twice: a column's last value can decide how its first is read."""

    def __init__(
        self, kind: Kind, chosen: list[Column], options: Options, outcome: Outcome, report: Report
    ) -> None:
        self.rows = FileRows(kind.fields, kind.identity, kind.typed_by, chosen)
        self.reader = Reader(kind, chosen, options)
        self.first_rows: list[tuple[int | str, ...]] = []
        """Each with its line, then its values. A cell that cannot be read is as in the file."""
        self._outcome, self._report = outcome, report
        self._id_hashes = pl.Series(dtype=pl.UInt64)

    def copy(self, table: Table, rows: Iterable[tuple[int, list[str]]]) -> None:
        self.rows.all_headings = table.headings
        with spool() as batches:
            for batch in read_batches(table, rows):
                self._report("Reading", 0.25 * table.source.share_read)
                self.reader.survey(batch)
                batches.add(batch)
            self._outcome.notes += self.reader.settle(table.source.separator)
            self.rows.create()
            self.rows.fill(self._csv_blocks(batches))
        # Hardly any file repeats an id, and PostgreSQL takes ten times as long to find that out.
        self.rows.may_repeat = self._id_hashes.n_unique() < self.rows.count

    def _csv_blocks(self, batches: Spool) -> Iterator[bytes]:
        for number, batch in enumerate(batches):
            self._report("Checking", 0.25 + 0.15 * number / batches.count)
            block = BytesIO()
            self._good_rows(batch).write_csv(block, include_header=False, quote_style="non_numeric")
            yield block.getvalue()

    def _good_rows(self, batch: Batch) -> pl.DataFrame:
        converters = self.reader.converters
        converted = [each.convert(batch) for each in converters]
        values = [batch.lines, *(each for each, _ in converted)]
        bad = [row for _, found in converted for row in found]
        if not self.first_rows:
            self._keep_first_rows(batch, values, bad)
        totals = [BadRow(line, "", "this looks like a row of totals") for line in batch.totals]
        self._outcome.skip([*batch.misfits, *totals, *bad])
        self.rows.skipped_ids.update(batch.totals.values())
        if not self.reader.kind.identity:
            self._note_unread(batch, values, bad)
        self.rows.unidentified += [row.line for row in batch.misfits]
        values += [each.text(batch) for each in converters if each.column.was_text]
        frame = pl.DataFrame([each.alias(str(place)) for place, each in enumerate(values)])
        is_bad = batch.lines.is_in([row.line for row in bad])
        for each, ids in zip(converters, values[1:], strict=False):
            if each.column.field and each.column.heading == "id":
                self._note_skipped(zip(batch.lines.filter(is_bad), ids.filter(is_bad), strict=True))
                if len(self._id_hashes) < MOST_HASHED:
                    self._id_hashes.append(ids.filter(~is_bad).hash())
        return frame.filter(~is_bad)

    def _note_unread(self, batch: Batch, values: list[pl.Series], bad: list[BadRow]) -> None:
        self.rows.unread |= {row.line: {} for row in batch.misfits}
        is_bad = batch.lines.is_in([row.line for row in bad])
        unread = {(row.line, row.column) for row in bad}
        for line, *cells in zip(*(each.filter(is_bad) for each in values), strict=True):
            self.rows.unread[line] = {
                each.column.field.name: cell
                for each, cell in zip(self.reader.converters, cells, strict=True)
                if each.column.field and (line, each.column.in_file) not in unread
            }

    def _note_skipped(self, rows: Iterable[tuple[int, str | None]]) -> None:
        for line, id in rows:
            if id is None or re.fullmatch(FAILED_FORMULA, id):
                self.rows.unidentified.append(line)
            else:
                self.rows.skipped_ids.add(id)

    def _keep_first_rows(self, batch: Batch, values: list[pl.Series], bad: list[BadRow]) -> None:
        unread = {(row.line, row.column) for row in bad}
        for index, line in enumerate(batch.lines.head(FIRST_ROWS)):
            cells = [
                each.cells(batch)[index].strip()
                if (line, each.column.in_file) in unread
                else column[index] or ""
                for each, column in zip(self.reader.converters, values[1:], strict=True)
            ]
            self.first_rows.append((line, *cells))
