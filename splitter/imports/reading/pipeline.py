"""Imports one file, whole or not at all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from console.kit.files.advice import option
from console.kit.files.table import BadRow, Batch, Table
from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.imports.file_rows import FileRows
from splitter.imports.kind_registry import Kind
from splitter.imports.options import Options
from splitter.imports.reading import columns as matching
from splitter.imports.reading.conversion import Converter, settle

Report = Callable[[str, float | None], object]

SHOWN = 20
MAX_BAD_ROWS = 100_000


@dataclass
class Outcome:
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: list[BadRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        counts = {"created": self.created, "updated": self.updated, "unchanged": self.unchanged}
        lines = {row.line for row in self.skipped}
        return {**counts, "skipped": len(lines)} if lines else counts


@transaction.atomic
def import_file(
    kind: Kind,
    data: bytes,
    options: Options,
    report: Report = lambda *_: None,
    user: User | None = None,
) -> Outcome:
    kind = kind.for_import(options, user)
    table = matching.open_table(data, kind, options)
    del data
    rows, outcome = _stage(kind, table, options, partial(_reading, table, report), report)
    outcome.created, outcome.updated = kind.load(rows)
    outcome.unchanged = rows.count - outcome.created - outcome.updated
    outcome.notes += kind.notes
    return outcome


@transaction.atomic
def preview_effects(
    kind: Kind, data: bytes, options: Options, most: int
) -> tuple[list[str], list[BadRow]]:
    """Gives what the kind says of the first `most` lines, and the bad rows there.

    It saves nothing.
    """
    kind = kind.for_import(options)
    table = matching.open_table(data, kind, options)
    assert kind.preview
    unread: list[int] = []

    def first_batches(*_: object) -> Iterator[Batch]:
        for batch in table.batches():
            if batch.lines and batch.lines[0] > most:
                unread.append(batch.lines[0])
                return
            yield batch

    rows, outcome = _stage(kind, table, replace(options, skip_bad_rows=True), first_batches)
    said = list(kind.preview(rows))
    transaction.set_rollback(True)
    if unread:
        said.append(f"The preview stops before line {unread[0]:,}. The import reads all lines.")
    return said, outcome.skipped


def _stage(
    kind: Kind,
    table: Table,
    options: Options,
    batches: Callable[[str, float], Iterable[Batch]],
    report: Report = lambda *_: None,
) -> tuple[FileRows, Outcome]:
    """Leaves the good rows ready to be loaded."""
    columns, left_out = matching.match(kind, table.headings, options)
    converters = settle(table, kind, columns, batches("Reading", 0), options)
    outcome = Outcome(notes=_notes(table, converters, left_out))
    bad = outcome.skipped

    rows = FileRows(kind.fields, kind.identity, kind.typed_by, columns)
    rows.create()
    rows.fill(_converted(batches("Checking", 0.2), converters, bad, options))
    report("Saving", 0.5)
    bad += rows.remove_repeats()
    _require_tolerable(bad, options)
    ruled_out = list(kind.prepare(rows))
    bad += ruled_out
    _require_tolerable(bad, options)
    rows.remove(ruled_out)
    bad.sort()
    return rows, outcome


def _reading(table: Table, report: Report, activity: str, start: float) -> Iterator[Batch]:
    for batch in table.batches():
        report(activity, start + 0.2 * table.source.share_read)
        yield batch


def _converted(
    batches: Iterable[Batch], converters: list[Converter], bad: list[BadRow], options: Options
) -> Iterator[Iterable[tuple[Any, ...]]]:
    for batch in batches:
        rows = zip(batch.lines, *[each.convert(batch) for each in converters], strict=True)
        lines = {row.line for row in batch.bad}
        bad += batch.bad
        if len(bad) > MAX_BAD_ROWS:
            _require_tolerable(bad, options)
        yield (row for row in rows if row[0] not in lines) if lines else rows


def _require_tolerable(bad: list[BadRow], options: Options) -> None:
    too_many = len(bad) > MAX_BAD_ROWS
    if bad and (too_many or not options.skip_bad_rows):
        lines = len({row.line for row in bad})
        count = counted(lines, "bad row")
        if too_many:
            count = f"At least {count}"
        remedy = f"Correct the file, or use {option('skip_bad_rows')}."
        advice = "That is too many to skip." if too_many else remedy
        listed = [str(row) for row in sorted(bad)[:SHOWN]]
        raise Refusal("\n".join([f"{count}, so nothing was imported. {advice}", *listed]), "file")


def _notes(table: Table, converters: list[Converter], left_out: list[str]) -> list[str]:
    doubts = (each.column.survey.doubt(each.column.type) for each in converters)
    return [*table.notes, *matching.left_out_note(left_out), *filter(None, doubts)]
