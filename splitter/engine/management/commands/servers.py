from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from console.kit import commands
from console.kit.refusal import unknown
from splitter.engine.models import Server
from splitter.engine.runs import control

COLUMNS = ["name", "state", "slots", "busy"]


class Command(commands.Command):
    help = "Lists the servers, or drains or enables one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["list", "drain", "enable"])
        parser.add_argument("name", nargs="?")

    def handle(self, *, action: str, name: str | None, **options: Any) -> None:
        if (action == "list") != (name is None):
            raise CommandError("Use: servers list, or servers drain|enable NAME", returncode=2)
        servers = Server.objects.with_status()
        if name is not None:
            if not (server := servers.filter(name=name).first()):
                raise unknown("server", name, servers.values_list("name", flat=True))
            control.set_drained(server, action == "drain")
            servers = servers.filter(name=name)
        rows = [{column: getattr(server, column) for column in COLUMNS} for server in servers]
        table = commands.as_table(
            [*map(str.capitalize, COLUMNS)], [[*row.values()] for row in rows]
        )
        self.result(rows[0] if name else rows, table)
