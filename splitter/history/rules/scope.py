from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    """The orders that criteria take. No colony means all of them."""

    enterprise: str
    colony: str
    first: int
    last: int

    def covers(self, colony: str, month: int) -> bool:
        return self.colony in ("", colony) and self.first <= month <= self.last

    def shared_months(self, other: "Scope") -> tuple[int, int] | None:
        """Finds the first and last month in which both would take the same orders."""
        apart = self.colony and other.colony and self.colony != other.colony
        first, last = max(self.first, other.first), min(self.last, other.last)
        return (
            None if self.enterprise != other.enterprise or apart or last < first else (first, last)
        )
