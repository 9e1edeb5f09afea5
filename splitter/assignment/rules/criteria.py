"""A criterion, and the comparison of one value with the values that it names."""

import fnmatch
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from typing import Any, NamedTuple

from console.kit.files.cells import Type
from console.kit.files.text import tidy
from console.kit.files.typed import typed
from splitter.assignment.rules.specs import CriterionSpec
from splitter.records.numbers import as_number

REMEMBERED = 20_000
WHOLE_DAY = timedelta(days=1, microseconds=-1)


class Comparison:
    """The part of a criterion that compares one value with given values."""

    def __init__(self, spec: CriterionSpec, zone: tzinfo) -> None:
        """Raises ValueError for a value that does not suit the field's type."""
        self.type, self.zone = Type(spec.type or Type.TEXT), zone
        self.listed = spec.any_of + spec.none_of
        self.any_of = [self._span(text) for text in spec.any_of]
        self.none_of = [self._span(text) for text in spec.none_of]
        self.low = self._span(spec.min)[0] if spec.min else None
        self.high = self._span(spec.max)[1] if spec.max else None
        numbers = [as_number(tidy(text)) for text in (spec.min, spec.max) if text]
        # Alphabetically, 9580 would come after 100,000.
        self.reads_text_as_number = self.type == Type.TEXT and bool(numbers) and None not in numbers
        if self.reads_text_as_number:
            self.low, self.high = as_number(tidy(spec.min)), as_number(tidy(spec.max))
        wildcards = tidy(spec.pattern).casefold().replace("[", "[[]").replace("%", "*")
        self.pattern = re.compile(fnmatch.translate(wildcards)) if wildcards else None

    @property
    def landmarks(self) -> list[Any] | None:
        """The only values at which the verdict can change, or None if it can change anywhere."""
        if self.pattern or self.reads_text_as_number:
            return None
        ends = [end for span in self.any_of + self.none_of for end in span]
        return [each for each in (*ends, self.low, self.high) if each is not None]

    def comparable(self, text: str | None) -> Any:
        kind = self.type
        try:
            return text and (text.casefold() if kind == Type.TEXT else typed(text, kind, self.zone))
        except ValueError:
            return None

    def passes(self, texts: Iterable[str]) -> bool:
        """Says whether any of the values passes.

        A person's skill may have several values. No value at all passes only “none of”.
        """
        values = [(text, self.comparable(text)) for text in texts]
        if any(_among(value, self.none_of) for _, value in values):
            return False
        asks = self.any_of or self.pattern or self.low is not None or self.high is not None
        return not asks or any(self._fits(text, value) for text, value in values)

    def unheld(self, texts: Iterable[str]) -> list[str]:
        """Lists the values of “any of” and “none of” that none of these texts equals."""
        if not self.listed:
            return []
        held = sorted({self.comparable(text) for text in texts} - {None})
        return [
            text
            for text, (low, high) in zip(self.listed, self.any_of + self.none_of, strict=True)
            if bisect_left(held, low) == bisect_right(held, high)
        ]

    def _fits(self, text: str, value: Any) -> bool:
        if self.any_of and not _among(value, self.any_of):
            return False
        if self.pattern and not self.pattern.match(text.casefold()):
            return False
        if self.low is None and self.high is None:
            return True
        if self.reads_text_as_number:
            value = as_number(text)
        return (
            value is not None
            and (self.low is None or self.low <= value)
            and (self.high is None or value <= self.high)
        )

    def _span(self, text: str) -> tuple[Any, Any]:
        kind = self.type
        try:
            value: Any = typed(tidy(text), kind, self.zone)
        except ValueError as error:
            raise ValueError(f"“{text}” {error}") from error
        if kind == Type.DATE and ":" not in text:
            return value, value + WHOLE_DAY
        value = value.casefold() if kind == Type.TEXT else value
        return value, value


def _among(value: Any, spans: list[tuple[Any, Any]]) -> bool:
    return value is not None and any(low <= value <= high for low, high in spans)


@dataclass(eq=False)
class Criterion:
    """With a field it tests the record, with a skill the person, and with both it matches them."""

    spec: CriterionSpec
    test: Comparison
    place: int | None
    skill: str
    required: bool
    score: int


class ValueClass(NamedTuple):
    """Values of a field that meet the same criteria."""

    met: frozenset[Criterion]
    value: str | None
    """Where people are matched on the field, each value is a class of its own."""


class Classifier:
    """Sorts one field's values into classes that all its criteria treat alike."""

    def __init__(self, criteria: list[Criterion]) -> None:
        self._own = [each for each in criteria if not each.skill]
        self._matched = len(self._own) < len(criteria)
        self._test = criteria[0].test
        marks = [each.test.landmarks for each in self._own]
        usable = all(each is not None for each in marks)
        self._landmarks = (
            sorted({mark for each in marks for mark in each or ()}) if usable else None
        )
        self._classes: dict[Any, ValueClass] = {}

    def classify(self, texts: Sequence[str | None]) -> list[ValueClass]:
        if len(self._classes) > REMEMBERED:
            self._classes.clear()
        found = {text: self._class_of(text) for text in set(texts)}
        return list(map(found.__getitem__, texts))

    def _class_of(self, text: str | None) -> ValueClass:
        key: Any = text
        if self._landmarks is not None and text:
            value = self._test.comparable(text)
            if value is not None:
                key = bisect_left(self._landmarks, value) + bisect_right(self._landmarks, value)
        if (found := self._classes.get(key)) is None:
            texts = [text] if text else []
            met = frozenset(each for each in self._own if each.test.passes(texts))
            found = self._classes[key] = ValueClass(met, None)
        return ValueClass(found.met, text) if self._matched else found
