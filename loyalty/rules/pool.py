"""Which blocks an award's points come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

Owner = tuple[int, int | None]
"""A program, and a partner or None for the host."""
Parts = list[tuple[int, int]]
"""Blocks, each with a number of points."""


@dataclass
class Stock:
    """A block. What system records hold is already taken from `remaining`."""

    id: int
    owner: Owner
    points: int
    remaining: int
    active: bool = True
    first_day: date = date.min
    last_day: date = date.max


class Pool:
    """Blocks, given in the order in which they are drawn on."""

    def __init__(self, blocks: Sequence[Stock]) -> None:
        self.blocks = {block.id: block for block in blocks}
        self.changes: list[tuple[int, int, int]] = []
        """For each award or return: the block, the points taken, and the points then left."""
        self._asked: list[tuple[Owner | None, date, int, Parts | None]] = []
        self._usable: dict[tuple[Owner, date], list[Stock]] = {}

    @property
    def was_consulted(self) -> bool:
        return bool(self._asked)

    def usable(self, owner: Owner, day: date) -> list[Stock]:
        if (found := self._usable.get((owner, day))) is None:
            found = self._usable[owner, day] = [
                each
                for each in self.blocks.values()
                if each.active and each.owner == owner and each.first_day <= day <= each.last_day
            ]
        return found

    def draw(self, owner: Owner, day: date, points: int) -> Parts | None:
        """Takes all of the points from the blocks, or returns None."""
        usable = self.usable(owner, day)
        if usable and 0 < points <= (first := usable[0]).remaining:  # Nearly every award.
            first.remaining -= points
            self.changes.append((first.id, points, first.remaining))
            self._asked.append((owner, day, points, whole := [(first.id, points)]))
            return whole
        parts, wanted = [], points
        for block in usable:
            if part := min(wanted, block.remaining):
                parts.append((block.id, part))
                wanted -= part
        self._asked.append((owner, day, points, None if wanted else parts))
        if wanted:
            return None
        self._take(parts)
        return parts

    def give_back(self, parts: Parts) -> None:
        self._asked.append((None, date.min, 0, parts))
        self._take([(block, -points) for block, points in parts])

    def follows(self, earlier: "Pool") -> bool:
        """Does what was asked of an earlier view of the blocks. False if an answer differs."""
        for owner, day, points, parts in earlier._asked:
            if owner is None:
                self.give_back(parts or [])
            elif self.draw(owner, day, points) != parts:
                return False
        return True

    def _take(self, parts: Parts) -> None:
        for key, points in parts:
            block = self.blocks[key]
            block.remaining -= points
            self.changes.append((key, points, block.remaining))
