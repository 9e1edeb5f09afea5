"""The tuning advisor's arithmetic."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

PEAK = 1.5
SPARE = 2
MOST_UNITS = 10_000


@dataclass(frozen=True)
class Advice:
    process: int
    retrieve: int
    refresh: bool


def advise(nodes: int, events: Iterable[int], peaks: bool = False) -> Advice:
    """Works out the agent's settings.

    `events` is how many of each type fall due in one interval.
    """
    share = max(ceil(max(events) / nodes), 1)
    process = ceil(share * PEAK) if peaks else share
    retrieve = nodes + SPARE if nodes > 1 else 2 * process
    return Advice(min(process, MOST_UNITS), min(retrieve, MOST_UNITS), refresh=nodes > 1)
