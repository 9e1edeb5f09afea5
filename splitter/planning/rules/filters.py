"""Which values a filter admits, and whether two filters can meet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from console.kit.refusal import Refusal
from splitter.planning.rules import notation
from splitter.planning.rules.notation import NUMBER, UNASSIGNED, Term, Written


@dataclass(frozen=True)
class Range:
    """Between two numbers it holds numbers, by size. Otherwise it holds texts, by code point."""

    low: Any
    high: Any

    @classmethod
    def of(cls, term: Term) -> "Range":
        ends = [str(term.low), str(term.high)]
        made = cls(*map(Decimal, ends)) if all(map(NUMBER.fullmatch, ends)) else cls(*ends)
        if made.low > made.high:
            raise Refusal(f"The range {term} ends before it begins.")
        return made

    def __contains__(self, value: str) -> bool:
        if isinstance(self.low, Decimal):
            return bool(NUMBER.fullmatch(value)) and self.low <= Decimal(value) <= self.high
        return value != UNASSIGNED and self.low <= value <= self.high

    def is_like(self, other: "Range") -> bool:
        return type(self.low) is type(other.low)

    def covers(self, other: "Range") -> bool:
        return self.is_like(other) and self.low <= other.low and other.high <= self.high


@dataclass(frozen=True)
class Restriction:
    """With nothing but exclusions, it admits every other value."""

    values: frozenset[str] = frozenset()
    ranges: tuple[Range, ...] = ()
    excluded: "Restriction | None" = None

    @classmethod
    def of(cls, terms: list[Term]) -> "Restriction":
        def side(excluded: bool) -> tuple[frozenset[str], tuple[Range, ...]]:
            own = [term for term in terms if term.excluded == excluded]
            values = frozenset(str(term.low) for term in own if term.high is None)
            return values, tuple(Range.of(term) for term in own if term.high is not None)

        return cls(*side(False), cls(*side(True)) if any(each.excluded for each in terms) else None)

    def __str__(self) -> str:
        excluded = self.excluded._terms() if self.excluded else []
        return "; ".join([*self._terms(), *(f"!{each}" for each in excluded)])

    def __contains__(self, value: str) -> bool:
        if self.excluded and value in self.excluded:
            return False
        return self._is_open or value in self.values or any(value in each for each in self.ranges)

    @cached_property
    def listed(self) -> list[str] | None:
        """Its values, where they are known without master data."""
        return None if self._is_open or self.ranges else self.among(sorted(self.values))

    def among(self, values: Iterable[str]) -> list[str]:
        return [value for value in values if value in self]

    def meets(self, other: "Restriction") -> bool:
        """Says whether two restrictions have a value in common.

        Values that nobody has used yet count too. In doubt, they meet.
        """
        if any(value in self and value in other for value in self.values | other.values):
            return True
        if self.listed is not None or other.listed is not None:
            return False
        if self._is_open and other._is_open:
            return True
        shared = []
        for one in self.ranges or other.ranges:
            for two in other.ranges or [one]:
                if not one.is_like(two):
                    return True
                shared.append(Range(max(one.low, two.low), min(one.high, two.high)))
        holes = [hole for each in (self, other) if each.excluded for hole in each.excluded.ranges]
        return any(
            each.low <= each.high and not any(hole.covers(each) for hole in holes)
            for each in shared
        )

    def _terms(self) -> list[str]:
        ranges = (Term(str(each.low), str(each.high)) for each in self.ranges)
        return [str(term) for term in (*map(Term, notation.in_order(self.values)), *ranges)]

    @property
    def _is_open(self) -> bool:
        return not (self.values or self.ranges)


Region = Mapping[str, Restriction]
"""A characteristic that it leaves out is not restricted."""

ANY = Restriction()


def region(written: Written, variables: Written) -> dict[str, Restriction]:
    return {
        name: Restriction.of(notation.resolve(terms, variables)) for name, terms in written.items()
    }


def fixed_region(written: Written) -> dict[str, Restriction]:
    """Reads a filter that is used at once, where nothing could give a variable its value."""
    if name := next(iter(notation.variables_in(written)), None):
        raise Refusal(f"A variable such as ${name} cannot be used here.")
    return region(written, {})


def exactly(values: Mapping[str, Iterable[str]]) -> dict[str, Restriction]:
    return {name: Restriction(frozenset(each)) for name, each in values.items()}


def meet(one: Region, other: Region, names: Iterable[str]) -> bool:
    return all(one.get(name, ANY).meets(other.get(name, ANY)) for name in names)
