"""Months as the numbers yyyyMM, which compare in the calendar's order."""

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo

WRITTEN = re.compile(r"([12][0-9]{3})(0[1-9]|1[0-2])?")


def parse(text: str, default_month: int) -> int:
    if not (match := WRITTEN.fullmatch(text)):
        raise ValueError("Write a year as yyyy, or a month as yyyyMM: 2011 or 201103.")
    return int(match[1]) * 100 + int(match[2] or default_month)


def of(day: datetime) -> int:
    return day.year * 100 + day.month


def following(month: int) -> int:
    return month + 89 if month % 100 == 12 else month + 1


def between(first: int, last: int) -> Iterator[int]:
    while first <= last:
        yield first
        first = following(first)


def start(month: int, zone: tzinfo) -> datetime:
    return datetime(*divmod(month, 100), 1, tzinfo=zone)


def label(month: int) -> str:
    return f"{month // 100}-{month % 100:02}"


def span(first: int, last: int) -> str:
    return label(first) if first == last else f"{label(first)} to {label(last)}"
