from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.kit import commands
from console.kit.config import config_file
from console.kit.files.text import read_file


class Command(commands.Command):
    help = "Creates or updates, by name, all that a TOML file holds, or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--dry-run", action="store_true", help="check it, and save nothing")

    def handle(self, *, file: Path, dry_run: bool, **options: Any) -> None:
        document = config_file.parse(read_file(file, config_file.MAX_CONFIG))
        counts = config_file.apply(document, dry_run)
        summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        self.result(
            counts, f"Would be: {summary}. Nothing was saved." if dry_run else f"{summary}."
        )
