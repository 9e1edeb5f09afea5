"""Converts a whole column of cells to the text that PostgreSQL casts, by the rules of `cells.py`.

A cell that cannot be read becomes null.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

import polars as pl

from console.kit.files import cells

DAY_NUMBER = r"[1-7][0-9]{4}(?:\.[0-9]+)?"
"""A spreadsheet's date, unformatted."""
DAY_ZERO = datetime(1899, 12, 30)
MICROSECOND = timedelta(microseconds=1)
FRACTION = r"[.,][0-9]{1,9}"
SECONDS = r"(:[0-9]{2}):([0-5][0-9])"
"""The minutes, and then seconds that exist."""


def unnamed(pattern: re.Pattern[str]) -> str:
    """Gives a pattern without its groups' names, so that it can be joined to others."""
    return re.sub(r"\?P<\w+>", "?:", pattern.pattern)


CLOCK = f"(?i){unnamed(cells.CLOCK)}"


def matching(column: pl.Series, pattern: str) -> pl.Series:
    return column.str.contains(f"^(?:{pattern})$")


def each_distinct(column: pl.Series, function: Callable[[Any], Any], dtype: Any) -> pl.Series:
    """Maps a column by a Python function, which is called once for each distinct value.

    A million rows have few days, and few times of day.
    """
    distinct = column.drop_nulls().unique()
    results = []
    for value in distinct.to_list():
        try:
            results.append(function(value))
        except ValueError:
            results.append(None)
    found = pl.Series(results, dtype=dtype)
    return column.replace_strict(distinct, found, default=None, return_dtype=dtype)


def choose(condition: pl.Series, then: pl.Series, otherwise: pl.Series | None = None) -> pl.Series:
    return pl.select(pl.when(condition).then(then).otherwise(otherwise)).to_series()


def as_text(column: pl.Series) -> pl.Series:
    return column.str.strip_prefix(cells.EXACT)


def as_boolean(column: pl.Series) -> pl.Series:
    return each_distinct(column, cells.parse_boolean, pl.String)


def as_number(column: pl.Series, decimal: str) -> pl.Series:
    if decimal == "." and matching(as_text(column), cells.PLAIN_NUMBER.pattern).all():
        return as_text(column)
    numbers = choose(matching(column, cells.NUMBERS[decimal].pattern), column)
    for pattern, replacement in cells.number_steps(decimal):
        numbers = numbers.str.replace_all(pattern, replacement.replace("\\", "$"))
    return choose(column.str.starts_with(cells.EXACT), as_text(column), numbers)


def as_date(column: pl.Series, order: str, zone: tzinfo, has_times: bool) -> pl.Series:
    """Gives days as they are, and moments in UTC. With `has_times`, a day means its midnight."""
    column = without_day_numbers(as_text(column))
    if not (has_times or column.str.contains(":", literal=True).any()):
        return each_distinct(column, lambda text: _day(text, order).isoformat(), pl.String)
    days = days_of(column, order)
    since_midnight, offset = clocks_of(column)
    local = days.cast(pl.Datetime("us")) + since_midnight
    moments = local - offset.fill_null(_offsets(local, zone))
    moments = choose(moments.dt.year().is_between(1, 9999), moments)
    spelled = moments.dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ").str.replace(".000000", "", literal=True)
    if has_times:
        return spelled
    return choose(offset.is_not_null(), spelled, local.dt.date().cast(pl.String))


def without_day_numbers(column: pl.Series) -> pl.Series:
    is_number = matching(column, DAY_NUMBER)
    if not is_number.any():
        return column
    seconds = (choose(is_number, column).cast(pl.Float64) * 86400).round().cast(pl.Int64)
    moments = (seconds * 10**6).cast(pl.Duration("us")) + DAY_ZERO
    return moments.dt.strftime("%Y-%m-%d %H:%M:%S").fill_null(column)


def days_of(column: pl.Series, order: str) -> pl.Series:
    return each_distinct(column.str.replace(CLOCK, ""), lambda text: _day(text, order), pl.Date)


def clocks_of(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Gives each cell's time since midnight, and the offset that it names, if any."""
    clocks = column.str.extract(CLOCK, 0).fill_null("")
    # Seconds and their parts are read apart, because with them most clocks would be distinct.
    digits = clocks.str.extract(FRACTION, 0).str.slice(1, 6).str.pad_end(6, "0")
    seconds = clocks.str.extract(SECONDS, 2).cast(pl.Int64).fill_null(0)
    clocks = clocks.str.replace(FRACTION, "").str.replace(SECONDS, "$1")
    whole = each_distinct(clocks, lambda text: _clock(text)[0], pl.Int64)
    offset = each_distinct(clocks, lambda text: _clock(text)[1], pl.Int64)
    since_midnight = whole + seconds * 10**6 + digits.cast(pl.Int64).fill_null(0)
    return since_midnight.cast(pl.Duration("us")), offset.cast(pl.Duration("us"))


_day = lru_cache(50_000)(cells.parse_day)


@lru_cache(100_000)
def _clock(text: str) -> tuple[int, int | None]:
    """Gives the time since midnight and the offset, both in microseconds."""
    clock = cells.parse_clock(text)
    offset = clock.utcoffset()
    seconds = (clock.hour * 60 + clock.minute) * 60 + clock.second
    return seconds * 10**6, None if offset is None else offset // MICROSECOND


def _offsets(local: pl.Series, zone: tzinfo) -> pl.Series:
    """Asks the zone once for each day, and for each moment only on a day when clocks change."""

    def at(moments: pl.Series) -> pl.Series:
        return each_distinct(moments, zone.utcoffset, pl.Duration("us"))

    midnight = local.dt.truncate("1d")
    changes = at(midnight) != at(midnight + (timedelta(days=1) - MICROSECOND))
    return at(choose(changes, local, midnight))
