from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from console.kit.refusal import Refusal, quote
from splitter.engine.management.base import RunCommand
from splitter.engine.models import Run
from splitter.engine.start import distribute_data
from splitter.links.models import Link
from splitter.links.sync import settling
from splitter.links.sync.component import request_for


class Command(RunCommand):
    help = "Takes in what has changed in a linked table, then writes back."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument(
            "--confirm", action="store_true", help="go on although many rows are gone"
        )
        parser.add_argument(
            "--keep",
            choices=list(settling.CHOICES),
            help="first settle the listed conflicts, with our values or the table's",
        )
        parser.add_argument(
            "--id", action="append", default=[], help="with --keep: only this row's conflicts"
        )
        super().add_arguments(parser)

    def handle(self, *, name: str, keep: str | None, id: list[str], **options: Any) -> None:
        link = Link.find(name)
        if id and not keep:
            raise Refusal("--id goes with --keep.")
        with transaction.atomic():
            if keep and not settling.settle(link, keep, id) and id:
                raise Refusal(f"{link} lists no conflict for {quote(id[0])}.")
            run = distribute_data(request_for(link), confirmed=options["confirm"])
        self.follow(run.pk, options["no_wait"])

    def show(self, run: Run) -> None:
        super().show(run)
        if run.counters().get("conflicts"):
            self.say("List the conflicts with: export_data link-conflicts")
