from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.template.defaultfilters import filesizeformat

from console.kit.commands import as_table
from console.kit.refusal import Refusal
from console.kit.templatetags.kit import duration
from splitter.engine.management.base import RunCommand, add_input_option, inputs_from
from splitter.engine.models import Job
from splitter.engine.start import look_at
from splitter.engine.states import RunState
from splitter.statement.rehearsal import samples
from splitter.statement.rehearsal.frozen import Report

SHOWN_COLUMNS, SHOWN_END = 6, 24


class Command(RunCommand):
    help = (
        "Tries the first chunks of a job on a source, rolls them back, and says what it would do."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        add_input_option(parser)

    def handle(self, *, name: str, **options: Any) -> None:
        job = Job.find(name)
        run = self.wait(look_at(job, None, inputs_from(job, options["input"])).pk)
        if run.state != RunState.SUCCEEDED:
            raise Refusal(run.error or f"The rehearsal is {run.state}.")
        report, sample = Report.model_validate(run.steps.get().context), samples.claim(run)
        lines = [f"Selected: {report.rows:,} {report.key_type} keys"]
        if report.chunk_keys:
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
    rows, shown = [], max(SHOWN_COLUMNS, sample.leading)
    for row in sample.rows:
        cells = [
            _shown(old) if old == new else f"{_shown(old)} → {_shown(new)}"
            for old, new in row.cells[:shown]
        ]
        rows.append([*cells, "" if row.after else "(gone)"])
    return as_table([*sample.columns[:shown], ""], rows)


def _shown(value: str | None) -> str:
    if value is None:
        return "NULL"
    # A source's text must not steer the terminal.
    text = "".join(char if char.isprintable() else " " for char in value)
    return text if len(text) <= 2 * SHOWN_END else f"{text[:SHOWN_END]}…{text[-SHOWN_END:]}"
