"""Chooses how many of a stored chunk's keys go into the next transaction.

A chunk is only ever cut shorter, from its start. So its receipts fit whatever a backup holds of it.
"""

from typing import NamedTuple

AIM_SECONDS = 0.5
FIRST_SIZE = 100
MOST_GROWTH = 10
# A chunk lasts this many times as long as the part of it that no size can shorten.
TIMES_THE_FIXED_COST = 4


class Timing(NamedTuple):
    keys: int
    seconds: float


class Sizer:
    """Unless it `adapts`, it keeps to `most` for as long as no chunk meets the time limit."""

    def __init__(self, most: int, adapts: bool = False) -> None:
        self.most, self.adapts = most, adapts
        self.size = min(most, FIRST_SIZE) if adapts else most
        self.rate_limit: int | None = None
        self._too_slow = range(0)
        """The positions of the last keys that met the time limit together."""
        self._smallest: Timing | None = None
        self._largest: Timing | None = None
        self._quickest = float("inf")

    def portion(self, position: int, keys: int) -> int:
        """Says how many to do now, of so many keys that begin at this position."""
        size = min(keys, self.size, self.rate_limit or keys)
        if position in self._too_slow:
            # One of these may be slow by itself. Halving finds it with the fewest time-outs.
            return min(size, max((self._too_slow.stop - position) // 2, 1))
        return size

    def timed_out(self, position: int, keys: int) -> None:
        self._too_slow = range(position, position + keys)
        self.size = max(keys // 2, 1)

    def took(self, keys: int, seconds: float, time_limit: float) -> None:
        if not self.adapts:
            if keys >= self.size and seconds < time_limit / 4:
                self.size = min(self.size * 2, self.most)
            return
        fixed_cost = self._fixed_cost(Timing(keys, seconds))
        aim = min(max(AIM_SECONDS, TIMES_THE_FIXED_COST * (fixed_cost or 0)), time_limit / 2)
        if keys < self.size and seconds < aim:
            return  # A chunk's last few keys say little about many.
        factor = min(aim / max(seconds, 1e-6), MOST_GROWTH)
        if fixed_cost is None and keys > 1:
            factor = max(factor, 2) if factor > 1 else min(factor, 0.5)
        self.size = max(min(int(keys * factor), self.most), 1)

    def _fixed_cost(self, timing: Timing) -> float | None:
        """Works out the seconds that a chunk of any size takes, as when it reads a whole table.

        Without this, such chunks would shrink to one key. None until two sizes have differed.
        """
        small = self._smallest = min(self._smallest or timing, timing)
        if not self._largest or timing.keys >= self._largest.keys:
            self._largest = timing
        large, self._quickest = self._largest, min(self._quickest, timing.seconds)
        if large.keys < 2 * small.keys:
            return None
        for_each_key = (large.seconds - small.seconds) / (large.keys - small.keys)
        return min(max(small.seconds - for_each_key * small.keys, 0), self._quickest)
