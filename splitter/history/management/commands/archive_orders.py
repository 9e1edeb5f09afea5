from argparse import ArgumentParser
from typing import Any

from django.utils.timezone import localtime

from console.kit.commands import whole_number
from console.kit.refusal import Refusal
from splitter.engine.management.base import RunCommand
from splitter.engine.start import distribute_data
from splitter.history.runs import archive


class Command(RunCommand):
    help = "Moves an enterprise's staged orders to the archive."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--enterprise", required=True, metavar="CODE", help="whose orders")
        parser.add_argument(
            "--older-than",
            required=True,
            type=whole_number(0, archive.MAX_DAYS),
            metavar="DAYS",
            help="take those dated more than this many days ago",
        )
        parser.add_argument("--dry-run", action="store_true", help="count them, and move none")
        parser.add_argument("--configuration", default="", help="in place of the default one")
        super().add_arguments(parser)

    def handle(self, *, enterprise: str, older_than: int, dry_run: bool, **options: Any) -> None:
        preview = archive.preview(enterprise, older_than)
        if preview.obstacle:
            raise Refusal(preview.obstacle)
        if dry_run:
            self.result(
                {"enterprise": enterprise, "before": preview.before, "count": preview.count},
                f"Would archive {preview.count:,} of {enterprise}'s orders: those staged, and "
                f"dated before {localtime(preview.before):%Y-%m-%d %H:%M}.",
            )
            return
        request = archive.request_for(enterprise, older_than, options["configuration"])
        self.follow(distribute_data(request).pk, options["no_wait"])
