"""What an import has done, and which rows it could not take."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from console.kit.files.advice import option
from console.kit.files.table import BadRow
from console.kit.refusal import Refusal
from console.kit.wording import counted

Report = Callable[[str, float | None], object]

SHOWN = 20
MAX_BAD_ROWS = 100_000


@dataclass
class Outcome:
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int | None = None
    skipped: list[BadRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        counts = {"created": self.created, "updated": self.updated, "unchanged": self.unchanged}
        if self.removed is not None:
            counts["removed"] = self.removed
        if self.skipped:
            counts["skipped"] = len({row.line for row in self.skipped})
        return counts

    def skip(self, bad: Iterable[BadRow]) -> None:
        self.skipped += bad
        if len(self.skipped) > MAX_BAD_ROWS:
            raise self._refusal("At least ", "That is too many to skip.")

    def require_no_bad_rows(self) -> None:
        if self.skipped:
            raise self._refusal("", f"Correct the file, or use {option('skip_bad_rows')}.")

    def _refusal(self, prefix: str, remedy: str) -> Refusal:
        count = counted(self.counts["skipped"], "bad row")
        listed = [str(row) for row in sorted(self.skipped)[:SHOWN]]
        summary = f"{prefix}{count}, so nothing was imported. {remedy}"
        return Refusal("\n".join([summary, *listed]), "file")
