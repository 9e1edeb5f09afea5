"""Adds and counts time by a calendar, or by a job's window. Every moment is in UTC."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from console.kit.hours.notation import DAYS, parse_span

NONE = timedelta()
MINUTE = timedelta(minutes=1)
HORIZON = 100
"""Years. A calendar that does not offer the time in as many is not searched further."""
USUAL_REGIONS = {"GB": "GB-ENG"}
"""The United Kingdom's common holidays lack two that everyone in it but Scotland has."""

Span = tuple[datetime, datetime]


@dataclass(frozen=True)
class Hours:
    """A calendar. A shift belongs to the day on which it begins, also for holidays."""

    zone: str
    week: tuple[tuple[tuple[int, int], ...], ...]
    """From Monday on, each day's shifts, in minutes from its start."""
    days_off: frozenset[date] = frozenset()
    country: str = ""

    @classmethod
    def of(cls, zone: str, hours: Mapping[str, Sequence[str]], **further: Any) -> "Hours":
        """Takes each day's spans as they are written, such as `{"mon": ["09:00-17:00"]}`."""
        week = tuple(tuple(map(parse_span, hours.get(day, []))) for day in DAYS)
        return cls(zone, week, **further)

    @property
    def usual_day(self) -> tuple[tuple[int, int], ...]:
        """The shifts that most of the days from Monday to Friday have."""
        days = Counter(shifts for shifts in self.week[:5] if shifts)
        return days.most_common(1)[0][0] if days else ()

    @cached_property
    def _year(self) -> Callable[[int], "_Year"]:
        """Remembers its own years, since finding them by this whole calendar is slow."""
        return cache(partial(_work_out_year, self))

    def next_open(self, moment: datetime) -> datetime:
        """Gives the moment itself if it is within the hours, and otherwise the next opening."""
        return self.add(moment, timedelta.resolution) - timedelta.resolution

    def between(self, start: datetime, end: datetime) -> timedelta:
        years = map(self._year, range(start.year, end.year + 1))
        return max(sum((year.until(end) - year.until(start) for year in years), NONE), NONE)

    def add(self, start: datetime, length: timedelta) -> datetime:
        """Adds working time to a moment.

        Time that runs out at closing is due then, and not at the next opening.
        """
        if length <= NONE:
            return start
        left = length + self._year(start.year).until(start)
        for number in range(start.year, start.year + HORIZON):
            year = self._year(number)
            if left <= year.worked[-1]:
                place = bisect_left(year.worked, left) - 1
                return year.opens[place] + (left - year.worked[place])
            left -= year.worked[-1]
        return datetime(start.year + HORIZON, 1, 1, tzinfo=UTC)


def public_days(country: str, years: Sequence[int]) -> tuple[set[date], set[date]]:
    """Gives a country's public holidays, and the weekend days that it makes working days.

    `country` is such as US or DE-BY. Raises NotImplementedError for an unknown one.
    """
    import holidays

    code, _, region = USUAL_REGIONS.get(country, country).partition("-")
    found = holidays.country_holidays(code, subdiv=region or None, years=years)
    return set(found) - found.weekend_workdays, found.weekend_workdays


class _Year(NamedTuple):
    """Running totals, so that a sum over years costs a search and not a walk through the days."""

    opens: list[datetime]
    worked: list[timedelta]
    """Before each span, and last in the whole year."""

    def until(self, moment: datetime) -> timedelta:
        if not (begun := bisect_right(self.opens, moment)):
            return NONE
        return min(self.worked[begun - 1] + (moment - self.opens[begun - 1]), self.worked[begun])


@lru_cache(maxsize=512)
def _work_out_year(hours: Hours, number: int) -> _Year:
    first, last = datetime(number, 1, 1, tzinfo=UTC), datetime(number + 1, 1, 1, tzinfo=UTC)
    zone, off = ZoneInfo(hours.zone), set(hours.days_off)
    worked: set[date] = set()
    if hours.country:
        public, worked = public_days(hours.country, range(number - 1, number + 2))
        off |= public
    # A few days more, for shifts that reach into this year from its neighbours.
    days = (first.date() + timedelta(days=n) for n in range(-3, 369))
    shifts = sorted(
        (_when_clocks_reach(day, opens, zone), _when_clocks_reach(day, closes, zone))
        for day in days
        if day not in off
        for opens, closes in (day in worked and hours.usual_day) or hours.week[day.weekday()]
    )
    spans: list[Span] = []
    for since, until in shifts:
        # Shifts that overlap count once.
        since, until = max(since, spans[-1][1] if spans else first), min(until, last)
        if since < until:
            spans.append((since, until))
    lengths = (until - since for since, until in spans)
    return _Year([since for since, _ in spans], list(accumulate(lengths, initial=NONE)))


def _when_clocks_reach(day: date, minutes: int, zone: ZoneInfo) -> datetime:
    """Finds when clocks reach a time: the first of one that comes twice, and the jump itself for
    one that is skipped.
    """
    wall = datetime.combine(day, time()) + minutes * MINUTE
    moment = wall.replace(tzinfo=zone).astimezone(UTC)
    while (moment - MINUTE).astimezone(zone).replace(tzinfo=None) >= wall:
        moment -= MINUTE
    return moment
