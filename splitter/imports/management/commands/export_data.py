import sys
from argparse import ArgumentParser
from itertools import chain
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from console.kit import commands
from console.kit.files.advice import naming_flags
from console.kit.files.export import WRITERS
from console.kit.refusal import Refusal
from splitter.engine.runs.summary import find_run
from splitter.imports import kind_registry as kinds


class Command(commands.Command):
    help = "Exports one kind of data, as CSV on standard output unless told otherwise."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("kind", help=", ".join(kinds.registry))
        add("--run", type=commands.whole_number(0, 2**63 - 1), metavar="ID")
        add("--only", action="append", default=[], type=commands.pair, metavar="FIELD=VALUE")
        add("--format", choices=WRITERS, help="(the output file's extension, or csv)")
        add("--output", type=Path, metavar="FILE")

    @naming_flags()
    def handle(self, *, kind: str, run: int | None, output: Path | None, **options: Any) -> None:
        extension = "json" if self.as_json else "csv"
        if output:
            extension = output.suffix[1:].lower()
        chosen = options["format"] or (extension if extension in WRITERS else "csv")
        if not output and (
            (self.as_json and chosen != "json") or (chosen == "xlsx" and sys.stdout.isatty())
        ):
            raise CommandError(f"Name a file for the {chosen} with --output.", returncode=2)
        export = kinds.find(kind).export(
            None if run is None else find_run(run), dict(options["only"])
        )
        blocks = WRITERS[chosen](export)
        # Before the file is opened, so that a refusal leaves an earlier export as it is.
        blocks = chain([next(blocks)], blocks)
        if output is None:
            sys.stdout.buffer.writelines(blocks)
            sys.stdout.buffer.flush()
            return
        try:
            with output.open("wb") as file:
                file.writelines(blocks)
        except OSError as error:
            raise Refusal(f"{output} cannot be written: {error.strerror}.") from error
        self.result({"output": str(output)}, f"Wrote {output}.")
