"""How a round is sized, and how its orders are cut into batches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import TypeVar

B = TypeVar("B")

MAX_BATCH = 10_000
MAX_BUFFER = 500_000
MAX_BATCHES = 100_000
MAX_ROUND = 5_000_000


@dataclass(frozen=True)
class Sizes:
    batch: int
    batches: int
    buffer: int

    @property
    def round(self) -> int:
        return self.batch * self.batches

    @property
    def queries(self) -> int:
        return self.round // self.buffer

    def problems(self) -> dict[str, str]:
        """Finds what is wrong with the sizes, by the name of the criteria's field that should
        change.
        """
        if self.buffer % self.batch:
            offer = _nearest(self.buffer, self.batch, MAX_BUFFER)
            return {
                "records_to_buffer": f"It must be a multiple of the batch size, {self.batch:,}. "
                f"Nearest: {offer}."
            }
        filled = self.buffer // self.batch
        most = min(MAX_BATCHES, MAX_ROUND // self.batch)
        if filled > most:
            return {"records_to_buffer": f"It may hold at most {MAX_BATCHES:,} batches."}
        offer = _nearest(self.batches, filled, most)
        if self.batches % filled:
            return {
                "num_batches_to_buffer": f"It must be a multiple of {filled:,}, the batches in one "
                f"buffer ({self.buffer:,} ÷ {self.batch:,}). Nearest: {offer}."
            }
        if self.round > MAX_ROUND:
            return {
                "num_batches_to_buffer": f"A round holds at most {MAX_ROUND:,} records, and this "
                f"makes {self.round:,}. Nearest: {offer}."
            }
        return {}


def _nearest(value: int, unit: int, most: int) -> str:
    below = min(value, most) // unit * unit
    return " or ".join(f"{each:,}" for each in (below, below + unit) if 0 < each <= most)


def cut(
    ranges: Iterable[tuple[str, Sequence[int]]], size: int, pack: Callable[[list[int]], B]
) -> list[B]:
    """Cuts batches of one colony each, the colonies taking turns.

    Only a colony's last is short. Each batch is packed as soon as it is full, so a round's keys are
    never all held as numbers.
    """
    batches: dict[str, list[B]] = defaultdict(list)
    rests: dict[str, list[int]] = {}
    for colony, more in ranges:
        keys = [*rests.get(colony, []), *more]
        full = len(keys) - len(keys) % size
        batches[colony] += [pack(keys[n : n + size]) for n in range(0, full, size)]
        rests[colony] = keys[full:]
    for colony, rest in rests.items():
        if rest:
            batches[colony].append(pack(rest))
    turns = zip_longest(*(batches[colony] for colony in sorted(batches)))
    return [batch for batch in chain.from_iterable(turns) if batch is not None]
