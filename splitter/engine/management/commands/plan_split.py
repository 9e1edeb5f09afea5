from argparse import ArgumentParser
from typing import Any

from console.kit import commands
from splitter.engine.models import Configuration, Server
from splitter.engine.rules.split import preview


class Command(commands.Command):
    help = "Shows how rows would be split if every listed server were online. Runs nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--configuration", default="", metavar="NAME", help="(the default one)")
        parser.add_argument("--rows", required=True, type=commands.whole_number(0, 2**63 - 1))

    def handle(self, *, configuration: str, rows: int, **options: Any) -> None:
        layout = Configuration.objects.layout(configuration)
        plan = preview(rows, layout, Server.objects.candidates())
        lines = [(number, *task.values()) for number, task in enumerate(plan["tasks"], start=1)]
        table = commands.as_table(["Task", "Server", "Planned"], lines)
        self.result(plan, "\n".join([*plan["notes"], table]))
