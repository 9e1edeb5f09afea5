"""What importing an upload would do. It is found by importing it, and rolling back."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db import OperationalError, transaction
from psycopg.errors import DeadlockDetected, LockNotAvailable

from console.kit import sql
from console.kit.files.table import BadRow, Table
from console.kit.forms import style
from console.kit.refusal import Refusal
from splitter.imports.forms import MappingForm, ReadingForm
from splitter.imports.kind_registry import Kind
from splitter.imports.options import Options
from splitter.imports.reading import columns
from splitter.imports.reading.display import Change, Comparison, displayed
from splitter.imports.reading.pipeline import FileImport

SHOWN = 8
FORESEEN = 20_000  # The preview is drawn again at each change of a choice.
BUSY = "Other work holds the stored rows just now, so they cannot be compared with the file."
HAS_BAD_ROWS = "The import was not started, because the file has bad rows. They are listed below."


@dataclass
class Preview:
    reading: ReadingForm
    own: forms.Form
    mapping: MappingForm
    options: Options | None = None
    """Set once the choices are complete enough to import the file."""
    problem: str = ""
    headings: list[dict[str, Any]] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    """The first rows, each after its line."""
    counts: dict[str, int] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    bad: list[BadRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stops_at: int = 0
    """The first line that it has not read, if there is one."""

    @property
    def displayed_rows(self) -> list[list[Any]]:
        zone = self.reading.options().zone
        kinds = [None, *(each.get("type") for each in self.headings)]
        return [
            [displayed(cell, kind, zone) for cell, kind in zip(row, kinds, strict=True)]
            for row in self.rows
        ]


def preview(kind: Kind, data: bytes, posted: dict[str, Any], user: User | None = None) -> Preview:
    reading, own = style(ReadingForm(posted)), style(kind.form(posted))
    chosen = {each.name: each.data for each in own if each.data}
    so_far = reading.options(**MappingForm.posted_choices(posted), own=chosen)
    narrowed = kind
    with suppress(Refusal):  # It is shown later, once there is a form in which to correct it.
        narrowed = kind.for_import(so_far)
    last_line = 0 if "whole" in posted else FORESEEN + so_far.header_line
    try:
        table = columns.open_table(data, narrowed, so_far, last_line)
    except Refusal as refusal:
        # The choices stay on the page while, say, the name of a sheet is half typed.
        mapping = MappingForm(narrowed, None, posted)
        return Preview(reading, own, style(mapping), problem=str(refusal))
    result = Preview(reading, own, style(MappingForm(narrowed, table.headings, posted)))
    result.headings = [{"name": heading} for heading in table.headings]
    result.rows = [(line, *cells) for line, cells in table.sample[:SHOWN]]
    result.notes = table.notes
    options = result.mapping.added_to(reading.options(own=chosen))
    try:
        with transaction.atomic():
            _try_out(result, kind.for_import(options, user), table, options, last_line)
            transaction.set_rollback(True)
    except Refusal as refusal:
        result.problem = str(refusal)
    except OperationalError as error:
        if not isinstance(error.__cause__, LockNotAvailable | DeadlockDetected):
            raise
        result.notes.append(BUSY)
    if "start" in posted and result.bad and not (options.skip_bad_rows or result.stops_at):
        result.problem = result.problem or HAS_BAD_ROWS
    # What the first lines leave in doubt, later lines may settle.
    if reading.is_valid() and own.is_valid() and (result.stops_at or not result.problem):
        result.options = options
    return result


def _try_out(result: Preview, kind: Kind, table: Table, options: Options, last_line: int) -> None:
    # Shorter than PostgreSQL's wait for a deadlock, so that a preview is the one that gives way.
    sql.execute("SET LOCAL lock_timeout = '700ms'")
    job = FileImport(kind, table, replace(options, skip_bad_rows=True))
    result.notes = job.outcome.notes
    job.read(_first_lines(result, table, last_line))
    job.rows.is_whole = not result.stops_at
    result.bad = sorted(job.outcome.skipped)[:SHOWN]
    try:
        job.check()
    finally:
        _show_as_read(result, job)
    result.bad = job.outcome.skipped[:SHOWN]
    comparison = Comparison(kind)
    job.load()
    result.counts = job.outcome.counts
    if job.outcome.updated:
        result.changes = comparison.changes(options.zone)


def _first_lines(result: Preview, table: Table, last_line: int) -> Iterator[tuple[int, list[str]]]:
    for line, row in table.rows():
        if 0 < last_line < line:
            result.stops_at = line
            return
        yield line, row


def _show_as_read(result: Preview, job: FileImport) -> None:
    """Replaces the rows as the file spells them with the rows as they would be saved."""
    result.rows = job.staging.first_rows
    result.headings = [
        {
            "name": each.column.in_file,
            "stored_as": each.column.heading,
            "type": each.column.type,
            "reading": each.reading,
            "choice": not each.column.field and result.mapping.type_of(each.column.heading),
        }
        for each in job.staging.reader.converters
    ]
