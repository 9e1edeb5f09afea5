import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from console.kit import commands
from console.site.web import server


class Command(commands.Command):
    help = "Serves the console and the API, and nothing else, until stopped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--bind", default="127.0.0.1:8000", metavar="HOST:PORT", help="(127.0.0.1:8000)")
        add("--processes", type=commands.whole_number(1, 64), default=2, help="(2)")

    def handle(self, *, bind: str, processes: int, **options: Any) -> None:
        packages = settings.SITE.parent.parent
        command = server.command(bind, f"--pythonpath={packages}", processes=processes)
        os.execv(command[0], command)
