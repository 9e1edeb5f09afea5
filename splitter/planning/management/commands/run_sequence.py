from argparse import ArgumentParser
from typing import Any

from console.kit.commands import pair
from splitter.engine.management.base import RunCommand
from splitter.engine.request import PRIORITIES, Request
from splitter.engine.start import distribute_data
from splitter.planning.components import ExecuteSequence


class Command(RunCommand):
    help = "Executes a planning sequence, and waits for it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        pairs: dict[str, Any] = {"action": "append", "default": [], "type": pair}
        add("name")
        add("--variant", default="", metavar="NAME", help="gives the variables their values")
        add("--value", metavar="VARIABLE=VALUE", help="in place of the variant's", **pairs)
        add("--without-packaging", action="store_true", help="save it all, or nothing")
        add("--packaging", metavar="STEP=HOW", help="such as '10=8 packages'", **pairs)
        add("--configuration", default="", metavar="NAME", help="(PlanningConfiguration)")
        add("--priority", default="normal", choices=PRIORITIES)
        super().add_arguments(parser)

    def handle(self, *, name: str, no_wait: bool, **options: Any) -> None:
        parameters = {
            "sequence": name,
            "variant": options["variant"],
            "values": "\n".join(map("=".join, options["value"])),
            "without_packaging": options["without_packaging"],
            "packaging": dict(options["packaging"]),
        }
        request = Request(
            ExecuteSequence.name,
            options["configuration"],
            {key: value for key, value in parameters.items() if value},
            priority=options["priority"],
        )
        self.follow(distribute_data(request).pk, no_wait)
