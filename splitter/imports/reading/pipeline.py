"""Imports one file, whole or not at all."""

from collections.abc import Iterable

from django.contrib.auth.models import User
from django.db import transaction

from console.kit.files.table import Table
from splitter.imports.kind_registry import Kind, about_to_load
from splitter.imports.options import Options
from splitter.imports.reading import columns, last_choices
from splitter.imports.reading.outcome import Outcome, Report


@transaction.atomic
def import_file(
    kind: Kind,
    data: bytes,
    options: Options,
    report: Report = lambda *_: None,
    user: User | None = None,
) -> Outcome:
    kind = kind.for_import(options, user)
    table = columns.open_table(data, kind, options)
    job = FileImport(kind, table, options, report)
    job.read(table.rows())
    job.check()
    job.load()
    last_choices.remember(kind, table.headings, options)
    return job.outcome


class FileImport:
    """The steps of an import, which must share a transaction. A preview takes the same ones."""

    def __init__(
        self, kind: Kind, table: Table, options: Options, report: Report = lambda *_: None
    ) -> None:
        # Polars is slow to load and starts threads, so only a process that imports a file has it.
        from splitter.imports.reading.staging import Staging

        self.kind, self.table, self.options, self.report = kind, table, options, report
        chosen, left_out = columns.match(kind, table, options)
        self.outcome = Outcome(notes=[*table.notes, *columns.left_out_note(left_out)])
        self.staging = Staging(kind, chosen, options, self.outcome, report)
        self.rows = self.staging.rows

    def read(self, rows: Iterable[tuple[int, list[str]]]) -> None:
        self.staging.copy(self.table, rows)
        self.report("Saving", 0.4)
        self.outcome.skip(self.rows.remove_repeats())

    def check(self) -> None:
        """Removes the rows that stored data rules out. Unless told to skip them, it refuses."""
        # Only now, because a preview offers a choice of types once the rows have been read.
        self.staging.reader.require_clear_types()
        ruled_out = [self.rows.as_in_file(row) for row in self.kind.prepare(self.rows)]
        self.outcome.skip(ruled_out)
        if not self.options.skip_bad_rows:
            self.outcome.require_no_bad_rows()
        self.rows.remove(ruled_out)
        self.outcome.skipped.sort()

    def load(self) -> None:
        outcome = self.outcome
        about_to_load.send(FileImport, kind=self.kind)
        outcome.created, outcome.updated = self.kind.load(self.rows)
        outcome.unchanged = self.rows.count - outcome.created - outcome.updated
        outcome.removed = self.kind.removed
        outcome.notes += self.kind.notes
