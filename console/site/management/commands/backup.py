from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.kit import commands
from console.site.archive import dumping


class Command(commands.Command):
    help = "Writes all that the console stores to a file. Runs may go on meanwhile."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        dumping.backup(file)
        self.result({"file": str(file), "bytes": file.stat().st_size}, f"Wrote {file}.")
