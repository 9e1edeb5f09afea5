import time
from argparse import ArgumentParser
from typing import Any

from console.kit import commands
from console.kit.refusal import Refusal, unknown
from splitter.engine.models import Server
from splitter.engine.models.server import LIVE
from splitter.sources import connections
from splitter.statement import contacts
from splitter.statement.models import Contact

COLUMNS = ["source", "server", "state", "finding"]
PATIENCE_SECONDS = 60


class Command(commands.Command):
    help = "Lists the data sources as each server last found them, or tests them from each."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["list", "test"])
        parser.add_argument("name", nargs="?", type=str.lower, help="(every source)")

    def handle(self, *, action: str, name: str | None, **options: Any) -> None:
        known = connections.known()
        if name and name not in known:
            raise unknown("data source", name, known)
        names = [name] if name else known
        chosen = Contact.objects.filter(source__in=names)
        if action == "test":
            live = Server.objects.filter(LIVE).values("name")
            chosen = chosen.filter(server__in=live)
            contacts.ask(chosen)
            answered = chosen.exclude(state=Contact.State.ASKED)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while answered.count() < len(names) * live.count() and time.monotonic() < deadline:
                time.sleep(0.1)
        rows = [[getattr(each, column) for column in COLUMNS] for each in chosen]
        table = commands.as_table([*map(str.capitalize, COLUMNS)], rows)
        self.result([dict(zip(COLUMNS, row, strict=True)) for row in rows], table)
        if action == "test":
            reached = {each.source for each in chosen if each.state == Contact.State.REACHED}
            bad = {each.source for each in chosen if each.status.tone in ("bad", "busy")}
            if failed := sorted(bad | set(names) - reached):
                raise Refusal(f"The test failed for: {', '.join(failed)}.")
