from argparse import ArgumentParser
from typing import Any

from splitter.engine.management.base import RunCommand
from splitter.engine.models import Job
from splitter.engine.start import run_job


class Command(RunCommand):
    help = "Starts a saved job, and waits for it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        super().add_arguments(parser)

    def handle(self, *, name: str, no_wait: bool, **options: Any) -> None:
        self.follow(run_job(Job.find(name)).pk, no_wait)
