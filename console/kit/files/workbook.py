"""The rows of an Excel or OpenDocument sheet, as the text that a clean CSV file would hold."""

import json
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path

from console.kit.files import advice
from console.kit.files.text import MEGABYTE
from console.kit.refusal import Refusal

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_MEMORY = 550 * MEGABYTE
IMPORT_ROOT = Path(__file__).parents[3]


class Workbook:
    """Has a sheet read by a process of its own, `sheet_reader.py`, whose memory is limited.

    The library fills a sheet's whole rectangle, so in any format a tiny file with one far cell
    asks for gigabytes. If it cannot have them, it ends the process.
    """

    separator = ""
    has_guards = False
    is_unicode = True

    def __init__(self, data: bytes, sheet: str, headings: Collection[str], most: int = 0) -> None:
        """Reads a sheet, or its rows up to the first one past the line `most`.

        Without a name, it takes the only sheet with data, or else with one of the headings.
        """
        self.share_read = 0.0
        self._rows = tempfile.NamedTemporaryFile()  # noqa: SIM115 (it lasts as long as this object)
        weakref.finalize(self, self._rows.close)
        with tempfile.NamedTemporaryFile() as book:
            book.write(data)
            book.flush()
            request = {
                "book": book.name,
                "output": self._rows.name,
                "sheet": sheet,
                "headings": list(headings),
                "most": most,
                "option": advice.option("sheet"),
                "memory": MAX_MEMORY,
            }
            reader = subprocess.run(
                [sys.executable, "-m", "console.kit.files.sheet_reader"],
                input=json.dumps(request).encode(),
                capture_output=True,
                cwd=IMPORT_ROOT,
            )
        if reader.returncode < 0:
            raise too_large()
        if reader.returncode:
            cause = reader.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise Refusal(f"The file cannot be read as a workbook: {cause}.", "file")
        answer = json.loads(reader.stdout)
        if "refusal" in answer:
            raise Refusal(answer["refusal"], answer["field"])
        self.notes: list[str] = answer["notes"]
        self._last_line: int = answer["last_line"]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        with Path(self._rows.name).open() as rows:
            for line, row in map(json.loads, rows):
                self.share_read = line / self._last_line
                yield line, row


def too_large() -> Refusal:
    return Refusal(
        f"The workbook needs more than the limit of {MAX_MEMORY // MEGABYTE} MB of memory. "
        "Remove any cells that lie far from the table, or save it as CSV.",
        "file",
    )
