from argparse import ArgumentParser
from typing import Any

from console.kit.refusal import Refusal
from console.kit.templatetags.kit import duration
from splitter.engine.management.base import RunCommand
from splitter.engine.models import Job
from splitter.engine.start import distribute_data
from splitter.engine.states import RunState
from splitter.statement import rehearsal
from splitter.statement.frozen import Report


class Command(RunCommand):
    help = "Tries one chunk of a saved SQL job, rolls it back, and says what a run would do."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **options: Any) -> None:
        run = self.wait(distribute_data(rehearsal.request_for(Job.find(name).request)).pk)
        if run.state != RunState.SUCCEEDED:
            raise Refusal(run.error or f"The rehearsal is {run.state}.")
        report = Report.model_validate(run.steps.get().context)
        lines = [f"Selected: {report.rows:,} {report.key_type} keys"]
        if report.rows:
            shares = (f"{task.planned:,} on {task.server}" for task in report.tasks)
            affected = report.rows_affected
            lines += [
                f"Split: {', '.join(shares)}",
                f"One chunk, rolled back: {report.chunk_keys:,} keys in "
                f"{report.chunk_seconds:.3f} s"
                + ("" if affected is None else f", {affected:,} rows affected"),
                f"Estimated time: {duration(report.estimated_seconds)}",
                f"Chunk size for half a second: {report.suggested_chunk_size:,}",
                f"\n{report.plan}\n",
            ]
        lines += [f"Warning: {warning}" for warning in report.warnings]
        self.result(report.model_dump(), "\n".join(lines))
