"""Learns a column's type, and the evidence for its spelling, from all its values."""

import re
from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from console.kit.files import advice, cells, columns
from console.kit.files.cells import Type
from console.kit.files.columns import matching
from console.kit.refusal import Refusal, quote

# Spelled like numbers, but nobody adds them up: card numbers, phone numbers, network addresses.
CODE = r"[0-9]{16,}|[0-9]{3}(?:[ .][0-9]{3}){2,}"
VERSION_HEADING = re.compile(r"(?:(?:^|[\W_])(?i:version)|Version)$")
WITH_UNIT = r"-?[0-9.,]+\s\p{L}{1,4}"
DATES = {
    order: f"(?i:{'|'.join(map(columns.unnamed, forms))})(?:{columns.CLOCK})?"
    for order, forms in cells.DAYS.items()
}
NO_VALUE = [*cells.MISSING, cells.UNCALCULATED]
SPELLINGS = {Type.NUMBER: (".", ","), Type.DATE: ("dmy", "mdy")}
EVIDENCE = {".", ",", "dmy", "mdy", "ambiguous number", "ambiguous date"}


@dataclass
class Survey:
    heading: str
    expected: Type | None = None
    seen: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    """How many distinct values have each trait, such as being a number."""
    cell_counts: Counter[str] = field(default_factory=Counter)
    """How many cells fit only one spelling, or fit both and are in doubt."""
    examples: dict[str, str] = field(default_factory=dict)
    currencies: set[str] = field(default_factory=set)
    _versions: set[str] = field(default_factory=set)
    """The fractions, for as long as they all look like versions."""
    _column: pl.Series = field(default_factory=pl.Series)
    """The cells that are being added."""

    def add(self, column: pl.Series) -> None:
        if self.expected in (Type.TEXT, Type.BOOLEAN) or self._is_plainly_text():
            return
        self._column = column
        values = column.unique(maintain_order=True)
        values = values.filter(~values.is_in(NO_VALUE))
        self.seen += len(values)
        if self.expected == Type.DATE:
            values = columns.without_day_numbers(columns.as_text(values))
        others = self._add_dates(self._add_numbers(values))
        self._count("boolean", others, matching(others, "(?i)true|false"))
        self._count("error", others, matching(others, cells.SHEET_ERROR))
        self._count("unit", others, matching(others, WITH_UNIT))
        self._count("other", others, others.is_not_null())

    def infer(self) -> Type | None:
        """Works out the column's type, or None if it is empty.

        A stray word does not turn amounts or dates into text.
        """
        if not self.seen:
            return None
        numbers = self.counts[Type.NUMBER]
        if self.counts["boolean"] == self.seen:
            return Type.BOOLEAN
        if self.counts[Type.DATE] * 2 > self.seen:
            return Type.DATE
        if self.counts["code"] == self.seen or len(self.currencies) > 1:
            return Type.TEXT
        # Whole numbers too, because the type that they set would hold for a later file's 1.10.
        if VERSION_HEADING.search(self.heading):
            return Type.TEXT
        measures = self.counts["fraction"] and numbers * 2 > self.seen
        if numbers and (measures or numbers + self.counts["error"] == self.seen):
            return Type.NUMBER
        return Type.TEXT

    def doubt(self, kind: Type | None) -> str:
        """Says why the type that it was given may not be the one that was meant."""
        column = f"Column {quote(self.heading)} is stored as"
        if kind == Type.NUMBER and not self.expected and self.counts["day number"] == self.seen:
            return f"{column} numbers. If they are dates, {advice.to_type(self.heading, 'date')}."
        numeric = (self.counts[Type.NUMBER] + self.counts["unit"]) * 2 > self.seen
        if kind == Type.TEXT and numeric and "other" in self.examples:
            return f"{column} text: {quote(self.examples['other'])} is not a number."
        return ""

    def question(self) -> Refusal | None:
        """Asks for the type of a column that may hold versions, which numbers would confuse."""
        for longer in sorted(each for each in self._versions if each.endswith("0")):
            if (shorter := longer.rstrip("0")) in self._versions:
                return Refusal(
                    f"Column {quote(self.heading)} is ambiguous: {quote(shorter)} and "
                    f"{quote(longer)} are one number, but two versions. If they differ, "
                    f"{advice.to_type(self.heading, 'text')}. If not, "
                    f"{advice.to_type(self.heading, 'number')}.",
                    "type",
                )
        return None

    def _is_plainly_text(self) -> bool:
        typed = self.counts[Type.NUMBER] + self.counts[Type.DATE]
        return not self.expected and self.seen > max(1000, 10 * typed)

    def _count(self, trait: str, values: pl.Series, has_it: pl.Series) -> None:
        if len(found := values.filter(has_it)):
            self.counts[trait] += len(found)
            self.examples.setdefault(trait, found[0])
            if trait in EVIDENCE:
                self.cell_counts[trait] += int(self._column.is_in(found.implode()).sum())

    def _add_numbers(self, values: pl.Series) -> pl.Series:
        """Counts the numbers, and returns the other values."""
        exact = values.str.starts_with(cells.EXACT)
        point, comma = (matching(values, each.pattern) for each in cells.NUMBERS.values())
        is_number = exact | point | comma
        if not is_number.any():
            return values
        has_mark = values.str.contains("[.,]")
        self._count(Type.NUMBER, values, is_number)
        self._count("exact", values, exact)
        self._count(".", values, point & ~comma)
        self._count(",", values, comma & ~point)
        self._count("ambiguous number", values, point & comma & has_mark)
        self._count("ambiguous comma", values, point & comma & values.str.contains(","))
        self._add_fractions(values.filter(is_number & has_mark))
        self._count("code", values, is_number & matching(values, CODE))
        self._count("percent", values, is_number & values.str.ends_with("%"))
        if "date" in self.heading.lower():
            self._count("day number", values, matching(columns.as_text(values), columns.DAY_NUMBER))
        money = values.filter(is_number & values.str.contains(cells.CURRENCY))
        self.currencies.update(money.str.extract(cells.CURRENCY, 0).unique())
        return values.filter(~is_number)

    def _add_fractions(self, fractions: pl.Series) -> None:
        may_be_versions = not self.expected and (self._versions or not self.counts["fraction"])
        self.counts["fraction"] += len(fractions)
        if may_be_versions and matching(texts := columns.as_text(fractions), cells.VERSION).all():
            self._versions.update(texts.to_list())
        else:
            self._versions.clear()

    def _add_dates(self, values: pl.Series) -> pl.Series:
        """Counts the dates, and returns the other values."""
        day_first, month_first = (matching(values, pattern) for pattern in DATES.values())
        is_date = day_first | month_first
        if not is_date.any():
            return values
        self._count(Type.DATE, values, is_date)
        self._count("dmy", values, day_first & ~month_first)
        self._count("mdy", values, month_first & ~day_first)
        either = values.filter(day_first & month_first)
        differ = columns.days_of(either, "dmy") != columns.days_of(either, "mdy")
        self._count("ambiguous date", either, differ)
        timed = values.filter(is_date & values.str.contains(":", literal=True))
        self.counts["clock"] += len(timed)
        if not self.counts["local time"]:
            since_midnight, offset = columns.clocks_of(timed)
            is_local = offset.is_null() & (since_midnight.to_physical() > 0)
            self._count("local time", timed, is_local)
        return values.filter(~is_date)
