"""How fast a block is used up."""

from collections.abc import Mapping
from datetime import date, timedelta
from math import ceil

WINDOW_DAYS = 30
HORIZON_DAYS = 3650
MOST_BARS = 60


def run_out(remaining: int, used: int, since: date | None, today: date) -> date | None:
    """Finds the day on which the block empties if use goes on as it has `since`, or None if that is
    not in sight.
    """
    if used <= 0 or since is None:
        return None
    days = ceil(remaining * ((today - since).days + 1) / used)
    return today + timedelta(days) if days <= HORIZON_DAYS else None


def burn_down(points: int, used: Mapping[date, int], today: date) -> list[tuple[date, int]]:
    """Gives the points left at evenly spaced days, from before the first award until today."""
    if not used:
        return []
    first, last = min(used), max(*used, today)
    span = (last - first).days + 1
    step = ceil(span / (MOST_BARS - 1))
    days = [last - timedelta(back) for back in reversed(range(0, span + step, step))]
    return [(day, points - sum(n for each, n in used.items() if each <= day)) for day in days]
