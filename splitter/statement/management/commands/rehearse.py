from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.template.defaultfilters import filesizeformat

from console.kit.commands import as_table
from console.kit.refusal import Refusal
from console.kit.templatetags.kit import duration
from splitter.engine.management.base import RunCommand
from splitter.engine.models import Job
from splitter.engine.start import distribute_data
from splitter.engine.states import RunState
from splitter.statement.rehearsal import samples
from splitter.statement.rehearsal.component import request_for
from splitter.statement.rehearsal.frozen import Report

SHOWN_COLUMNS, SHOWN_LENGTH = 6, 30


class Command(RunCommand):
    help = "Tries one chunk of a job on a data source, rolls it back, and says what a run would do."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **options: Any) -> None:
        run = self.wait(distribute_data(request_for(Job.find(name).request)).pk)
        if run.state != RunState.SUCCEEDED:
            raise Refusal(run.error or f"The rehearsal is {run.state}.")
        report, sample = Report.model_validate(run.steps.get().context), samples.claim(run)
        lines = [f"Selected: {report.rows:,} {report.key_type} keys"]
        if report.rows:
            lines += _forecast(report)
            lines.append(f"\n{report.plan}\n")
        if sample:
            lines += [f"The first rows of {sample.table}, before and after:", _table(sample), ""]
        lines += [f"Warning: {warning}" for warning in report.warnings]
        found = {**report.model_dump(), "sample": sample and sample.model_dump()}
        self.result(found, "\n".join(lines))


def _forecast(report: Report) -> Iterator[str]:
    shares = (f"{task.planned:,} on {task.server}" for task in report.tasks)
    yield f"Split: {', '.join(shares)}"
    yield f"One chunk, rolled back: {report.chunk_keys:,} keys in {report.chunk_seconds:.3f} s"
    for name, count in report.counters.items():
        yield f"  {name}: {count:,}"
    yield f"Estimated time: {duration(report.estimated_seconds)}"
    if report.wal_bytes is not None:
        yield f"Estimated WAL: {filesizeformat(report.wal_bytes)}"
        yield f"Estimated growth: {filesizeformat(report.growth_bytes or 0)}"
    if not report.sizes_itself:
        yield f"Chunk size for half a second: {report.suggested_chunk_size:,}"
    if report.triggers:
        yield f"Triggers that will fire: {', '.join(report.triggers)}"


def _table(sample: samples.Rows) -> str:
    rows = []
    for row in sample.rows:
        cells = [
            _shown(old) if old == new else f"{_shown(old)} → {_shown(new)}"
            for old, new in row.cells[:SHOWN_COLUMNS]
        ]
        rows.append([*cells, "" if row.after else "(gone)"])
    return as_table([*sample.columns[:SHOWN_COLUMNS], ""], rows)


def _shown(value: str | None) -> str:
    if value is None:
        return "NULL"
    # A source's text must not steer the terminal.
    text = "".join(char if char.isprintable() else " " for char in value[:SHOWN_LENGTH])
    return f"{text}…" if len(value) > SHOWN_LENGTH else text
