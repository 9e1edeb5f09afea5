"""Orders keys so that PostgreSQL can update their rows in place, and so write to no index.

A chunk that updates every row of a full page must put each new version on another page. If it takes
only a few, those make room, a later visit prunes the page, and the other rows' new versions fit.
So the keys are taken in bands, and each of several passes over a band takes only some of each
page's keys.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

MOST_PASSES = 32
# A page can be pruned only once every transaction older than its last update has ended. So a pass
# must outlast the chunks of the other tasks.
CHUNKS_IN_A_PASS = 2
LARGEST_CHUNK, SMALLEST_CHUNK = 7500, 2000
# Below this, the further commits would cost more than dealing saves.
FEWEST_KEYS = 20_000
LARGEST_BAND = MOST_PASSES * CHUNKS_IN_A_PASS * LARGEST_CHUNK


@dataclass(frozen=True)
class Dealing:
    band: int
    """How many keys are dealt together. Their pages should fit in the source's cache."""
    passes: int
    chunk_size: int
    is_size_fixed: bool

    @classmethod
    def choose(
        cls, rows_a_page: float, cached_pages: int, chunk_size: int, is_size_fixed: bool
    ) -> "Dealing":
        passes = max(min(round(rows_a_page), MOST_PASSES), 1)
        # A quarter of the cache, because other tasks and the application need theirs.
        fitting = int(rows_a_page * cached_pages / 4)
        band = min(max(fitting, passes * CHUNKS_IN_A_PASS * SMALLEST_CHUNK), LARGEST_BAND)
        size = chunk_size if is_size_fixed else min(chunk_size, LARGEST_CHUNK)
        return cls(max(band, size), passes, size, is_size_fixed)

    def plan(self, keys: int) -> tuple[int, int]:
        """Gives the number of passes over a band of so many keys, and the size of their chunks."""
        if keys < FEWEST_KEYS:
            return 1, self.chunk_size
        size = self.chunk_size
        if not self.is_size_fixed:
            size = min(size, max(keys // (self.passes * CHUNKS_IN_A_PASS), SMALLEST_CHUNK))
        return max(min(self.passes, keys // (size * CHUNKS_IN_A_PASS)), 1), size

    def chunks(self, band: Sequence[str]) -> Iterator[Sequence[str]]:
        passes, size = self.plan(len(band))
        dealt = [key for first in range(passes) for key in band[first::passes]]
        for start in range(0, len(dealt), size):
            yield dealt[start : start + size]
