"""When an award reaches its block, and what that saves."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil

from loyalty.rules.pool import Pool

# A group's members stay locked until it commits, and real-time work for them waits that long.
SMALLEST_GROUP, LARGEST_GROUP = 50, 5000
RECOMMENDED_TAIL = 200


@dataclass(frozen=True)
class Batching:
    size: int | None = None
    percent: float | None = None

    @property
    def group(self) -> int:
        """How many transactions commit together."""
        return min(max(self.size or 0, SMALLEST_GROUP), LARGEST_GROUP)

    def floor(self, points: int) -> int:
        """Gives the fewest points that a batched award may leave in a block of that size."""
        return ceil(Fraction(str(self.percent or 0)) * points / 100)


@dataclass
class Pending:
    """What a system record holds."""

    used: int = 0
    count: int = 0


@dataclass
class Booking:
    own: dict[int, Pending]
    """This process's system records afterwards, by block."""
    updates: list[tuple[int, int]] = field(default_factory=list)
    """Each is one update of a block, with the points to add to what it has used."""
    swept: set[int] = field(default_factory=set)
    """The blocks whose updates include the system records of all other processes."""


def book(
    pool: Pool, batching: Batching, own: Mapping[int, Pending], others: Mapping[int, int]
) -> Booking:
    booking = Booking(defaultdict(Pending, own))
    floors = {key: batching.floor(block.points) for key, block in pool.blocks.items()}
    for block, points, left in pool.changes:
        if points < 0:
            # The award may itself be pending, and the block would then show less than nothing.
            pending = booking.own.pop(block, Pending()).used
            pending += 0 if block in booking.swept else others.get(block, 0)
            booking.swept.add(block)
            booking.updates.append((block, pending + points))
        elif not batching.size or left < floors[block]:
            booking.updates.append((block, points))
        else:
            record = booking.own[block]
            record.used += points
            record.count += 1
            if record.count >= batching.size:
                booking.updates.append((block, booking.own.pop(block).used))
    return booking


@dataclass(frozen=True)
class Workload:
    """Equal accruals on one full block, shared evenly by some processes."""

    accruals: int
    points: int
    block: int
    processes: int = 1

    @property
    def awarded(self) -> int:
        return min(self.accruals, self.block // self.points)

    def updates(self, batching: Batching) -> int:
        if not batching.size:
            return self.awarded
        batched = min(self.awarded, (self.block - batching.floor(self.block)) // self.points)
        share, larger = divmod(batched, self.processes)
        synchronisations = larger * ceil((share + 1) / batching.size)
        synchronisations += (self.processes - larger) * ceil(share / batching.size)
        return synchronisations + self.awarded - batched

    def recommended(self) -> Batching:
        """Recommends the two settings.

        No setting can overdraw a block, so the unbatched tail is kept short.
        """
        size = LARGEST_GROUP if self.accruals >= 100_000 * self.processes else 1000
        percent = round(100 * RECOMMENDED_TAIL * self.points / self.block, 2)
        return Batching(size, min(max(percent, 0.01), 2))
