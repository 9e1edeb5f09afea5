from argparse import ArgumentParser
from typing import Any

from console.kit import commands
from console.kit.refusal import Refusal, quote
from splitter.engine.models import Server


class Command(commands.Command):
    help = "Exits with 0 while a server's worker sends heartbeats. For a container's health check."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--server", required=True, metavar="NAME")

    def handle(self, *, server: str, **options: Any) -> None:
        found = Server.objects.with_status().filter(name=server).first()
        if not (found and found.live):
            raise Refusal(f"No worker is serving as {quote(server)}.")
        self.result({"server": server, "state": found.state}, f"{server} is {found.state}.")
