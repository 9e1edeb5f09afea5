"""The rows of a CSV file, whatever its separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from console.kit.files.text import decode
from console.kit.refusal import Refusal

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100
MAX_CELL = csv.field_size_limit()
EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)
CODE_FENCE = re.compile(r"\A\s*```\w*(?=[\r\n])(.*)```\s*\Z", re.DOTALL)


class Delimited:
    notes: Sequence[str] = ()

    def __init__(self, data: bytes) -> None:
        text = decode(data)
        if fenced := CODE_FENCE.match(text):
            text = fenced[1]
        if hint := EXCEL_HINT.match(text):
            text = text[hint.end() :]
        self.has_guards = any(guard in text for guard in ("'-", "'=", "'+", "'@", '="'))
        # StringIO would keep four bytes for every character.
        self._data = text.encode()
        self.separator = hint[1] if hint else max(SEPARATORS, key=self._fitness)
        self._position = io.BytesIO()

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        return self._rows(self.separator)

    def exact(self, place: int, cells: Iterable[str]) -> set[str]:
        return set()

    @property
    def share_read(self) -> float:
        return 1 if self._position.closed else self._position.tell() / max(len(self._data), 1)

    def _rows(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        self._position = io.BytesIO(self._data)
        lines = io.TextIOWrapper(self._position, encoding="utf-8", newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            cause = (
                f"a cell is longer than the limit of {MAX_CELL:,} characters, "
                "or a quote is left open"
                if "field limit" in str(error)
                else "a quote is left open, or text follows a closing quote"
            )
            raise Refusal(f"Line {line}: {cause}.", "file") from error

    def _fitness(self, separator: str) -> tuple[bool, int, int]:
        """Scores a separator.

        The right separator cuts the most rows into one same number of cells, above one.
        """
        widths: list[int] = []
        with suppress(Refusal):
            for _, row in islice(self._rows(separator), SAMPLE_ROWS):
                if "".join(row).strip():
                    widths.append(len(row))
        counts = Counter(width for width in widths if width > 1)
        count, width = max(((count, width) for width, count in counts.items()), default=(0, 0))
        return count * 2 > len(widths), count, width
