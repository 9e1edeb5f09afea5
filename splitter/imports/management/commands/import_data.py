from argparse import ArgumentParser
from dataclasses import fields
from pathlib import Path
from typing import Any

from django.db import transaction
from django.forms import BooleanField

from console.kit import commands
from console.kit.audit import log_action
from console.kit.files.advice import flag, naming_flags
from console.kit.files.table import MAX_FILE
from console.kit.files.text import read_file
from console.kit.sql import storable
from splitter.engine.management.base import progress_bar
from splitter.imports import kind_registry as kinds
from splitter.imports.models import Upload
from splitter.imports.options import DATE_ORDERS, DECIMALS, Options
from splitter.imports.reading.pipeline import import_file


class Command(commands.Command):
    help = "Imports a CSV or Excel file, whole or not at all."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        pairs: dict[str, Any] = {"action": "append", "default": [], "type": commands.pair}
        add("kind", help=", ".join(kinds.importable()))
        add("file", type=Path)
        add("--map", metavar="FIELD=COLUMN", help="the column that holds a field", **pairs)
        add("--set", metavar="FIELD=VALUE", help="one value for every row", **pairs)
        add("--type", metavar="COLUMN=TYPE", help="text, number, date or boolean", **pairs)
        add("--leave-out", action="append", default=[], metavar="COLUMN", help="do not import it")
        add("--time-zone", default="", metavar="ZONE", help="of times that name none")
        add("--date-order", default="", choices=DATE_ORDERS, help="how to read 03/04/2026")
        add("--decimal", default="", choices=DECIMALS, help="how to read 1,234")
        add("--encoding", default="", metavar="NAME", help="of a CSV file, such as windows-1250")
        add("--sheet", default="", metavar="NAME", help="of a workbook with several")
        add("--header-line", default=0, type=commands.whole_number(1), metavar="N")
        add("--no-header", action="store_true", help="the first line is a row like the others")
        add("--skip-bad-rows", action="store_true", help="import the rest, and list them")
        add("--dry-run", action="store_true", help="say what it would do, and save nothing")
        for name, field in kinds.own_options().items():
            action = "store_true" if isinstance(field, BooleanField) else "store"
            add(flag(name), action=action, help=str(field.help_text).replace("%", "%%"))

    @naming_flags()
    def handle(self, *, file: Path, **options: Any) -> None:
        kind = kinds.find(options["kind"], importing=True)
        options["own"] = {name: options[name] for name in kinds.own_options() if options[name]}
        given = {each.name: options[each.name] for each in fields(Options)}
        given.update({name: dict(given[name]) for name in ("map", "set", "type")})
        chosen = Options(**given)
        with progress_bar() as move, transaction.atomic():
            outcome = import_file(kind, read_file(file, MAX_FILE), chosen, move)
            summary = ", ".join(f"{count:,} {name}" for name, count in outcome.counts.items())
            subject = Upload(pk=0, name=storable(file.name))
            log_action(subject, f"Import {kind.name}", rows=(None, summary))
            transaction.set_rollback(options["dry_run"])
        for message in [*outcome.notes, *(f"Skipped. {row}" for row in outcome.skipped)]:
            self.say(message)
        unsaved = " Nothing was saved." if options["dry_run"] else ""
        self.result(outcome.counts, f"{summary}.{unsaved}")
