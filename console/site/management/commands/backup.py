from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.kit import commands
from console.site import archive


class Command(commands.Command):
    help = "Writes the console's whole database to a file. Runs may go on meanwhile."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        archive.backup(file)
        self.result({"file": str(file), "bytes": file.stat().st_size}, f"Wrote {file}.")
