from argparse import ArgumentParser
from dataclasses import replace
from typing import Any

from console.kit.commands import whole_number
from splitter.engine.management.base import RunCommand, add_input_option, inputs_from
from splitter.engine.models import Job
from splitter.engine.request import RANGES, help_for
from splitter.engine.start import distribute_data


class Command(RunCommand):
    help = "Starts a saved job, and waits for it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        add_input_option(parser)
        number = whole_number(*RANGES["take_over"])
        parser.add_argument("--take-over", type=number, metavar="ID", help=help_for("take_over"))
        parser.add_argument("--confirm", action="store_true", help="take over despite a warning")
        super().add_arguments(parser)

    def handle(self, *, name: str, take_over: int | None, no_wait: bool, **options: Any) -> None:
        job = Job.find(name)
        inputs = inputs_from(job, options["input"])
        request = replace(job.request, take_over=take_over)
        run = distribute_data(request, job=job, inputs=inputs, confirmed=options["confirm"])
        self.follow(run.pk, no_wait)
