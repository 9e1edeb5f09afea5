"""The rows of a CSV file, whatever its separator and encoding."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from console.kit.files import advice
from console.kit.files.text import UNICODE, encoding_of, tidy
from console.kit.refusal import Refusal, quote

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100
MAX_CELL = csv.field_size_limit()
MAX_ROW = 1_000_000
EXCEL_HINT = re.compile(r'\A"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)
OPENING_FENCE = re.compile(r"\A(\s*)```\w*(?=[\r\n])")
CLOSING_FENCE = re.compile(r"```\s*\Z")
FOREIGN_WORD = re.compile(r"\w{0,20}[^\x00-\x7f]+\w{0,20}")
# How CSV files keep a spreadsheet from changing text: '=A1 and ="01730". The group is the text.
GUARDS = [r"(?s)^'('*[-=+@].*)", r'^="([0-9]+)"$']


def unguarded(cell: str) -> str:
    for guard in GUARDS:
        cell = re.sub(guard, r"\1", cell)
    return cell


class Delimited:
    has_guards = True

    def __init__(self, data: bytes, encoding: str = "") -> None:
        self._data = data
        self._encoding = encoding or encoding_of(data)
        self.is_unicode = codecs.lookup(self._encoding).name in UNICODE
        self.share_read = 0.0
        self._line = 1
        """The line on which the row begins that is being read."""
        start = next(self._decoded(), "")
        self._is_fenced = bool(OPENING_FENCE.match(start))
        hint = EXCEL_HINT.match(start)
        self.separator = hint[1] if hint else max(SEPARATORS, key=self._fitness)
        self.notes = [] if self.is_unicode else [self._encoding_note()]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        return self._rows(self.separator)

    def _rows(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        lines = chain.from_iterable(io.StringIO(block, newline="") for block in self._blocks())
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        self._line = 1
        try:
            for row in reader:
                yield self._line, row
                self._line = reader.line_num + 1
        except csv.Error as error:
            cause = (
                f"a cell is longer than the limit of {MAX_CELL:,} characters, "
                "or a quote is left open"
                if "field limit" in str(error)
                else "a quote is left open, or text follows a closing quote"
            )
            raise Refusal(f"Line {self._line}: {cause}.", "file") from error

    def _blocks(self) -> Iterator[str]:
        """Gives the text without what surrounds the table, and stops at a row without an end."""
        for number, block in enumerate(self._decoded()):
            if number == 0:
                block = EXCEL_HINT.sub("", OPENING_FENCE.sub(r"\1", block))
            if self._is_fenced:
                block = CLOSING_FENCE.sub("", block)
            began = self._line
            yield block
            if self._line == began and len(block) > MAX_ROW:
                raise self._too_long()

    def _decoded(self) -> Iterator[str]:
        """Decodes whole lines, a block at a time, so that the text is never in memory at once."""
        file = io.BytesIO(self._data)
        text = io.TextIOWrapper(file, self._encoding, newline="")
        try:
            while block := text.read(MAX_ROW):
                rest = text.readline(MAX_ROW)
                if len(rest) == MAX_ROW:
                    raise self._too_long()
                self.share_read = file.tell() / len(self._data)
                # Files that were joined have a byte-order mark wherever one of them began.
                yield tidy(block.removeprefix("\ufeff") + rest).replace("\n\ufeff", "\n")
        except UnicodeError as error:
            raise Refusal(f"The file is not text in {self._encoding}.", "encoding") from error

    def _too_long(self) -> Refusal:
        return Refusal(
            f"A row from line {self._line} on is longer than the limit of {MAX_ROW:,} characters.",
            "file",
        )

    def _encoding_note(self) -> str:
        """Names the encoding, with a word by which the user can tell whether it is right."""
        blocks = (block for block in self._decoded() if not block.isascii())
        word = FOREIGN_WORD.search(next(blocks, ""))
        example = f", which gives {quote(word[0])}" if word else ""
        return (
            f"The file is read as {self._encoding}{example}. "
            f"If that is wrong, name its encoding with {advice.option('encoding')}."
        )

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
