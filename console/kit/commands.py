"""What all commands share: --json, messages on standard error, and a name in the audit log."""

import json
import sys
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import psutil
from auditlog.context import set_extra_data
from django.core.management.base import BaseCommand, CommandError, CommandParser
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from console.kit.files.export import plain
from console.kit.refusal import Refusal, Unconfirmed


class Command(BaseCommand):
    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        self.name = subcommand
        return parser

    def execute(self, *args: Any, **options: Any) -> Any:
        self.as_json = options["json"]
        origin = {"command": self.name, "account": psutil.Process().username()}
        try:
            with set_extra_data({"additional_data": origin}):
                return super().execute(*args, **options)
        except Unconfirmed as question:
            raise CommandError(f"{question} To go on all the same, add --confirm.") from question
        except Refusal as refusal:
            raise CommandError(refusal) from refusal

    def say(self, message: str) -> None:
        self.stderr.write(message, style_func=str)

    def result(self, value: object, text: str) -> None:
        self.stdout.write(json.dumps(value, default=plain) if self.as_json else text)


def as_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("" if cell is None else plain(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as capture:
        console.print(table)
    return capture.get()


def whole_number(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise ArgumentTypeError(f"expected a whole number from {least} to {most:,}")
        return int(text)

    return parse


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value
