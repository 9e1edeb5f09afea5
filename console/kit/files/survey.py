"""Learns a column's type and spelling from all its values, never from a single cell."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta, tzinfo
from enum import StrEnum
from functools import lru_cache
from itertools import filterfalse

from console.kit.files import advice, cells
from console.kit.refusal import Refusal, quote

# Spelled like numbers, but nobody adds them up: card numbers, phone numbers, network addresses.
CODE = re.compile(r"[0-9]{16,}|[0-9]{3}(?:[ .][0-9]{3}){2,}")
DAY_NUMBER = re.compile(r"[1-7][0-9]{4}(?:\.[0-9]+)?")  # A spreadsheet's date, unformatted.
SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
WITH_UNIT = re.compile(r"-?[0-9.,]+(?:\s[^\W\d]{1,4}|\s?%)")


class Type(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    BOOLEAN = "boolean"


@dataclass(frozen=True)
class Spelling:
    """What the user said, or the file shows, about values that can be read in two ways."""

    decimal: str = ""
    date_order: str = ""
    zone: tzinfo = UTC


@dataclass
class Survey:
    heading: str
    expected: Type | None = None
    seen: int = 0
    fits: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    currencies: set[str] = field(default_factory=set)
    has_times: bool = False
    """Local ones, among which a day alone stands for its midnight."""
    spells_times: bool = False
    exact: Callable[[Iterable[str]], set[str]] = lambda cells: set()
    """Picks the cells that are numbers already, and so have no spelling."""

    def add(self, column: Sequence[str]) -> None:
        if self.expected in (Type.TEXT, Type.BOOLEAN) or self._is_plainly_text():
            return
        values = set(column) - cells.MISSING
        self.seen += len(values)
        self.spells_times = self.spells_times or ":" in "".join(values)
        for value in self._add_plain_dates(self._add_plain_numbers(values)):
            self._add_spelled(value)

    def infer(self) -> Type | None:
        """Works out the column's type, or None if it is empty.

        A stray word does not turn amounts or dates into text.
        """
        if not self.seen:
            return None
        numbers, dates = self._numbers, self._dates
        if self.fits["boolean"] == self.seen:
            return Type.BOOLEAN
        if dates * 2 > self.seen:
            return Type.DATE
        if self.fits["code"] == self.seen or len(self.currencies) > 1:
            return Type.TEXT
        measures = "fraction" in self.examples and numbers * 2 > self.seen
        if numbers and (measures or numbers + self.fits["error"] == self.seen):
            return Type.NUMBER
        return Type.TEXT

    def doubt(self, kind: Type | None) -> str:
        """Says why the type that it was given may not be the one that was meant."""
        column = f"Column {quote(self.heading)} is stored as"
        if kind == Type.NUMBER and not self.expected and self.fits["day number"] == self.seen:
            return f"{column} numbers. If they are dates, {advice.to_type(self.heading, 'date')}."
        numeric = (self._numbers + self.fits["unit"]) * 2 > self.seen
        if kind == Type.TEXT and numeric and "other" in self.examples:
            return f"{column} text: {quote(self.examples['other'])} is not a number."
        return ""

    def leaning(self, one: str, other: str) -> str:
        """Gives the spelling that fits more values, or nothing when they fit equally."""
        return (
            "" if self.fits[one] == self.fits[other] else max(one, other, key=self.fits.__getitem__)
        )

    def parser(self, kind: Type, told: Spelling, usual: Spelling) -> Callable[[str], str]:
        """Chooses how to read the column.

        `told` comes from the user and always wins. `usual` only settles a tie.
        """
        if kind == Type.BOOLEAN:
            return cells.parse_boolean
        if kind == Type.NUMBER:
            decimal = told.decimal or self.leaning(".", ",") or usual.decimal
            if not decimal and (example := self.examples.get("number")):
                readings = " or ".join(cells.parse_number(example, mark) for mark in ".,")
                raise self._ambiguous(example, readings, "decimal", "point", "comma")
            return lambda text: cells.parse_number(text, decimal or ".")
        order = told.date_order or self.leaning("dmy", "mdy") or usual.date_order
        if not order and (example := self.examples.get("date")):
            days = (cells.parse_moment(example, each) for each in ("dmy", "mdy"))
            readings = " or ".join(f"{day.day} {day:%B}" for day in days)
            raise self._ambiguous(example, readings, "date_order", "dmy", "mdy")
        return lru_cache(20_000)(lambda text: self._parse_date(text, order or "dmy", told.zone))

    @property
    def _numbers(self) -> int:
        return max(self.fits["."], self.fits[","])

    @property
    def _dates(self) -> int:
        return max(self.fits["dmy"], self.fits["mdy"])

    def _is_plainly_text(self) -> bool:
        return not self.expected and self.seen > max(1000, 10 * (self._numbers + self._dates))

    def _add_plain_numbers(self, values: set[str]) -> set[str]:
        """Counts the plain numbers together.

        Nearly all are plain, and this needs no Python call for each.
        """
        plain = set(filter(cells.PLAIN_NUMBER.fullmatch, values))
        fractions = [value for value in plain if "." in value]
        spelled = set(fractions) - self.exact(fractions)
        thousands = [value for value in spelled if value[-4:-3] == "."]
        grouped = list(filter(cells.NUMBERS[","].fullmatch, thousands))
        self.fits["."] += len(plain)
        self.fits[","] += len(plain) - len(spelled) + len(grouped)
        self.fits["code"] += sum(len(value) > 15 for value in plain.difference(fractions))
        if self.expected == Type.DATE:
            self.has_times = self.has_times or any(float(value) % 1 for value in fractions)
        if "date" in self.heading.lower():
            self.fits["day number"] += len(list(filter(DAY_NUMBER.fullmatch, plain)))
        if fractions:
            self.examples["fraction"] = fractions[0]
        if grouped:
            self.examples.setdefault("number", min(grouped))
        return values - plain

    def _add_plain_dates(self, values: set[str]) -> list[str]:
        others = set(filterfalse(cells.PLAIN_DATE.fullmatch, values))
        plain = values - others
        self.fits.update(dmy=len(plain), mdy=len(plain))
        self.has_times = self.has_times or any(value[11:].strip("0:.") for value in plain)
        return sorted(others)

    def _add_spelled(self, value: str) -> None:
        marks = [mark for mark, pattern in cells.NUMBERS.items() if pattern.fullmatch(value)]
        if marks:
            self.fits.update([*marks, "code"] if CODE.fullmatch(value) else marks)
            self.currencies.update(set(value).intersection(cells.CURRENCIES))
            if any(mark in value for mark in marks):
                self.examples["number" if len(marks) == 2 else "fraction"] = value
        elif readings := {order: _reading(value, order) for order in _orders(value)}:
            self.fits.update(readings.keys())
            moments = set(filter(None, readings.values()))
            self.has_times |= any(not each.tzinfo and each.time() != time() for each in moments)
            if len(moments) == 2:
                self.examples.setdefault("date", value)
        else:
            if value.casefold() in ("true", "false"):
                self.fits["boolean"] += 1
            if SHEET_ERROR.fullmatch(value):
                self.fits["error"] += 1
            if WITH_UNIT.fullmatch(value):
                self.fits["unit"] += 1
            self.examples.setdefault("other", value)

    def _parse_date(self, text: str, order: str, zone: tzinfo) -> str:
        moment = None
        if cells.PLAIN_DATE.fullmatch(text):
            with suppress(ValueError):
                moment = datetime.fromisoformat(text)
        if DAY_NUMBER.fullmatch(text):
            moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400))
        moment = moment or cells.parse_moment(text, order)
        is_moment = self.has_times or moment.tzinfo
        return cells.in_utc(moment, zone) if is_moment else moment.date().isoformat()

    def _ambiguous(self, example: str, readings: str, option: str, *choices: str) -> Refusal:
        remedy = advice.advise(
            command=" or ".join(f"{advice.flag(option)} {choice}" for choice in choices),
            screen=advice.option(option),
        )
        return Refusal(
            f"Column {quote(self.heading)} is ambiguous: {quote(example)} can be {readings}. "
            f"Settle it with {remedy}.",
            option,
        )


def _orders(value: str) -> list[str]:
    return [order for order in cells.DATES if cells.match_date(value, order)]


def _reading(value: str, order: str) -> datetime | None:
    try:
        return cells.parse_moment(value, order)
    except ValueError:
        return None
