"""What work on a chunk can come to: a result, or a request to be tried again."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Result:
    counters: Mapping[str, int] = field(default_factory=dict)
    failed: dict[Any, str] = field(default_factory=dict)
    """Keys whose work was not saved, each with its error. They can be retried."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Things passed over on purpose, each with its reason. They are listed, and fail nothing."""
    left: int = 0
    """How many keys at the chunk's end were not tried, because the failure limit was reached."""
    unmatched: list[str] = field(default_factory=list)
    """Keys that the selection no longer finds. They were left alone, and are counted and listed."""

    def __iadd__(self, other: "Result") -> "Result":
        counters = Counter(self.counters)
        counters.update(other.counters)
        self.counters = counters
        self.failed.update(other.failed)
        self.skipped.update(other.skipped)
        self.left += other.left
        self.unmatched += other.unmatched
        return self

    @property
    def all_counters(self) -> Mapping[str, int]:
        if not self.unmatched:
            return self.counters
        return {**self.counters, "no_longer_matched": len(self.unmatched)}


class Retry(Exception):
    """Nobody's fault: try the chunk again, after a back-off."""


class Hold(Retry):
    """Do not start the chunk yet, and ask again shortly."""
