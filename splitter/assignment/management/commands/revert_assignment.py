from argparse import ArgumentParser
from typing import Any

from console.kit.commands import whole_number
from splitter.assignment.runs import undo
from splitter.engine.management.base import RunCommand
from splitter.engine.runs.summary import find_run
from splitter.engine.start import distribute_data


class Command(RunCommand):
    help = "Undoes an assignment run, for the records that have not changed since."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("run", type=whole_number(0, 2**63 - 1))
        super().add_arguments(parser)

    def handle(self, *, run: int, no_wait: bool, **options: Any) -> None:
        self.follow(distribute_data(undo.request_for(find_run(run))).pk, no_wait)
