from argparse import ArgumentParser
from typing import Any

from loyalty.components import Engine
from splitter.engine.management.base import RunCommand
from splitter.engine.request import Request
from splitter.engine.start import distribute_data


class Command(RunCommand):
    help = "Processes pending loyalty transactions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--configuration", default="", metavar="NAME", help="default: the default one"
        )
        super().add_arguments(parser)

    def handle(self, *, configuration: str, no_wait: bool, **options: Any) -> None:
        self.follow(distribute_data(Request(Engine.name, configuration)).pk, no_wait)
