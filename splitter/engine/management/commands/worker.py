import os
from argparse import ArgumentParser
from typing import Any

from console.kit import commands
from console.kit.refusal import Refusal
from splitter.engine.request import MAX_NAME
from splitter.engine.worker.supervisor import Supervisor

DEFAULT_SLOTS = min(max(os.cpu_count() or 1, 2), 8)


class Command(commands.Command):
    help = "Serves as a server, registering it if it is new."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--server", required=True, metavar="NAME")
        parser.add_argument(
            "--slots",
            type=commands.whole_number(1, 256),
            default=DEFAULT_SLOTS,
            help="how many tasks it runs at once (one a core, from 2 to 8)",
        )

    def handle(self, *, server: str, slots: int, **options: Any) -> None:
        if not 0 < len(server.strip()) <= MAX_NAME:
            raise Refusal(f"A server's name has 1 to {MAX_NAME} characters.")
        Supervisor(server.strip(), slots).run()
