"""How lengths of time are written. The parser raises ValueError."""

import re
from datetime import timedelta

from console.kit.refusal import quote

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
LONGEST = timedelta(days=3650)

_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,3})?) ?(days?|hours?|minutes?|min|seconds?|[dhms]) ?")


def parse_length(text: str) -> timedelta:
    # A capital M may well mean months.
    lowered = text.strip().replace("H", "h").replace("D", "d")
    if not lowered or _PART.sub("", lowered):
        raise ValueError(f"{quote(text)} is not a length of time. Write it like 90m, 2h or 1d 12h.")
    seconds = sum(float(count) * UNITS[unit[0]] for count, unit in _PART.findall(lowered))
    if not 1 <= seconds <= LONGEST.total_seconds():
        raise ValueError(f"{quote(text)} is not between 1 second and {LONGEST.days:,} days.")
    return timedelta(seconds=round(seconds))


def describe_length(length: timedelta, largest: str = "d") -> str:
    """Writes a length in its two largest units. Working time has no days."""
    minutes, seconds = divmod(int(length.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24) if largest == "d" else (0, hours)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")]
    first = next((place for place, (count, _) in enumerate(parts) if count), 3)
    return " ".join(f"{n:,} {unit}" for n, unit in parts[first : first + 2] if n) or "0 s"
