from argparse import ArgumentParser
from typing import Any

from splitter.engine.management.base import RunCommand
from splitter.engine.start import distribute_data
from splitter.history.runs import sync


class Command(RunCommand):
    help = "Indexes and stages the history orders that the criteria take."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("criteria", help="the name of the sync criteria")
        parser.add_argument("--configuration", default="", help="in place of the criteria's own")
        super().add_arguments(parser)

    def handle(self, *, criteria: str, configuration: str, no_wait: bool, **options: Any) -> None:
        self.follow(distribute_data(sync.request_for(criteria, configuration)).pk, no_wait)
