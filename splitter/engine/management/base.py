"""What the commands that start a run, or wait for one, have in common."""

import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from django.core.management.base import CommandError
from django.db import InterfaceError, OperationalError, connection
from rich import progress
from rich.console import Console

from console.kit import commands
from console.kit.files.text import read_file
from console.kit.refusal import Refusal
from splitter.engine.inputs import LARGEST_FILE, File, Inputs
from splitter.engine.models import Job, Run
from splitter.engine.runs.summary import find_run, summarise, why_waiting
from splitter.engine.states import RunState

T = TypeVar("T")


class Status(NamedTuple):
    text: str
    share: float | None
    reason: str = ""
    """Why nothing moves. It is said once."""


@contextmanager
def progress_bar() -> Iterator[Any]:
    """Yields a function that moves the bar. Outside a terminal there is no bar."""
    console = Console(stderr=True)
    columns = [
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    ]
    hidden = not console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task("", total=None)
        yield lambda text, share=None: bar.update(
            task, description=text, completed=share, total=None if share is None else 1
        )


def add_input_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=commands.pair,
        metavar="NAME=VALUE",
        help="a list is written 1,2,3, or as @FILE for that file's first column",
    )


def inputs_from(job: Job, pairs: list[tuple[str, str]]) -> Inputs:
    given: dict[str, object] = {}
    for name, text in pairs:
        if name in given:
            raise Refusal(f"The input {name} is given twice.")
        is_file = text.startswith("@") and job.inputs.get(name, "").endswith("[]")
        given[name] = File(read_file(Path(text[1:]), LARGEST_FILE)) if is_file else text
    return job.read_inputs(given)


class RunCommand(commands.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--no-wait", action="store_true", help="return once it is requested")

    def follow(self, run_id: int, no_wait: bool = False) -> None:
        """Prints the run and, having waited for it, fails unless it succeeded."""
        run = find_run(run_id) if no_wait else self.wait(run_id)
        self.show(run)
        if not no_wait and run.state != RunState.SUCCEEDED:
            raise CommandError(f"{run} is {run.state}. {run.error}".strip())

    def wait(self, run_id: int) -> Run:
        def look(waited: float) -> tuple[Run, Status | None]:
            run = find_run(run_id)
            if run.is_at_rest:
                return run, None
            text = f"{run} {run.state}, {run.done:,} of {run.total:,}"
            share = run.percent / 100 if run.total else None
            return run, Status(text, share, why_waiting(run) if waited > 1 else "")

        return self.poll(look, f"Run {run_id} goes on. Stop it with: runs cancel {run_id}")

    def poll(self, look: Callable[[float], tuple[T, Status | None]], on_interrupt: str) -> T:
        """Looks, with the seconds waited, until it finds no status, and returns what it found."""
        began, said = time.monotonic(), ""
        found, status = look(0)
        with progress_bar() as move:
            while status:
                if status.reason and status.reason != said:
                    self.say(said := status.reason)
                move(status.text, status.share)
                waited = time.monotonic() - began
                try:
                    time.sleep(min(0.02 + waited / 40, 0.5))
                    found, status = look(waited)
                except (OperationalError, InterfaceError):
                    connection.close()
                    status = Status("", None, "Waiting for the database to come back.")
                except KeyboardInterrupt:
                    self.say(on_interrupt)
                    raise
        return found

    def show(self, run: Run) -> None:
        summary = summarise(run)
        counts = f"{run.done:,} of {run.total:,} done, {run.failed:,} failed"
        lines = [f"{run} ({run.title}): {run.state}. {counts}, {run.seconds:,.1f} s."]
        lines += [f"  :{name} = {value}" for name, value in summary.inputs.items()]
        lines += [f"  {name}: {count:,}" for name, count in summary.counters.items()]
        lines += summary.notes
        if run.asks and run.can_be_retried:
            lines.append(f"To go on all the same: runs retry {run.pk} --confirm")
        if run.failures.exists():
            lines.append(
                f"List what failed or was skipped with: export_data failures --run {run.pk}"
            )
        if tasks := [task.model_dump() for task in summary.tasks]:
            headings = [name.capitalize() for name in tasks[0]]
            lines += ["", commands.as_table(headings, [[*task.values()] for task in tasks])]
        self.result(summary.model_dump(), "\n".join(lines))
