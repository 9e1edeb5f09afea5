from argparse import ArgumentParser
from typing import Any

from splitter.engine.management.base import RunCommand
from splitter.engine.start import distribute_data
from splitter.history.runs import rebuild


class Command(RunCommand):
    help = "Writes an enterprise's staged and archived orders to their indexes again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--enterprise", required=True, metavar="CODE", help="whose orders")
        parser.add_argument("--configuration", default="", help="in place of the default one")
        super().add_arguments(parser)

    def handle(self, *, enterprise: str, configuration: str, no_wait: bool, **options: Any) -> None:
        self.follow(distribute_data(rebuild.request_for(enterprise, configuration)).pk, no_wait)
