"""Which rules a record meets, and how each candidate scores. Load plays no part here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from console.kit.files import cells
from console.kit.files.text import fold
from splitter.assignment.rules.criteria import (
    REMEMBERED,
    Classifier,
    Comparison,
    Criterion,
    ValueClass,
)
from splitter.assignment.rules.specs import PersonSpec, RuleSpec

Values = Sequence[str | None]


@dataclass(eq=False)
class Rule:
    id: int
    name: str
    score: int
    minimum_score: int
    exclusive: bool
    assignee_filter: str
    workload_weight: float
    candidates: dict[int, int]
    criteria: list[Criterion] = field(default_factory=list)


class Offer(NamedTuple):
    """A rule whose required criteria the record meets, with its candidates' scores, best first."""

    rule: Rule
    scores: dict[int, int]


def skill_values(text: str) -> frozenset[str]:
    """Splits a skill at semicolons, bars and commas. “Korea, Republic of” also stays one value."""
    values = set()
    for part in map(str.strip, re.split(r"[;|\n]", text)):
        marks = [mark for mark, number in cells.NUMBERS.items() if number.fullmatch(part)]
        # A number's comma separates nothing: 2,5 is not a 2 and a 5.
        pieces = [cells.parse_number(part, marks[0])] if marks else part.split(",")
        values |= {part, *map(str.strip, pieces)}
    return frozenset(values - {""})


class Rulebook:
    """The frozen rules of one object type. Records that look alike to them are scored once."""

    def __init__(
        self,
        rules: list[RuleSpec],
        default_owner: int | None,
        people: list[PersonSpec],
        zone: tzinfo,
    ) -> None:
        self.default_owner = default_owner
        self.names: dict[int, str] = {each.id: each.key for each in people}
        self.caps: dict[int, int] = {
            each.id: each.max_load for each in people if each.max_load is not None
        }
        self.inactive = frozenset(each.id for each in people if not each.active)
        self.away = frozenset(each.id for each in people if each.away)
        self.skills = {
            person.id: {fold(name): skill_values(text) for name, text in person.skills.items()}
            for person in people
        }
        specs = [spec for rule in rules for spec in rule.criteria]
        self.fields: list[str] = list(dict.fromkeys(spec.key for spec in specs if spec.key))
        self.rules = [self._rule(spec, zone) for spec in rules]
        criteria = [each for rule in self.rules for each in rule.criteria]
        self._classifiers = [
            Classifier([each for each in criteria if each.place == place])
            for place in range(len(self.fields))
        ]
        self._remembered: dict[tuple[ValueClass, ...], list[Offer]] = {}
        self._distinct: dict[tuple[int, ...], list[Offer]] = {}
        self._holders = lru_cache(None)(self._index_holders)
        self._person_passes = lru_cache(None)(self._index_passing)
        self._scores = lru_cache(REMEMBERED // 20)(self._score)

    def offers(self, values: Values) -> list[Offer]:
        """Finds the rules' offers for a record.

        `values` are the record's, as text, in the order of `fields`.
        """
        return self.offers_by_column([[value] for value in values], 1)[0]

    def offers_by_column(self, columns: Sequence[Values], count: int) -> list[list[Offer]]:
        """Finds the offers for each of `count` records. Equal offers are one and the same list."""
        if len(self._remembered) > REMEMBERED:
            self._remembered.clear()
            self._distinct.clear()
        classes = list(map(Classifier.classify, self._classifiers, columns))
        likenesses = list(zip(*classes, strict=True)) if classes else [()] * count
        for likeness in set(likenesses).difference(self._remembered):
            self._remembered[likeness] = self._offers(likeness)
        return list(map(self._remembered.__getitem__, likenesses))

    def _offers(self, likeness: tuple[ValueClass, ...]) -> list[Offer]:
        met = frozenset().union(*(each.met for each in likeness))
        values = [each.value for each in likeness]
        offers = list(filter(None, (self._offer(rule, met, values) for rule in self.rules)))
        return self._distinct.setdefault(tuple(id(each.scores) for each in offers), offers)

    def meets(self, criterion: Criterion, values: Values) -> bool | frozenset[int]:
        """Says whether the record meets the criterion or, where it concerns a skill, who does."""
        value = None if criterion.place is None else values[criterion.place]
        if not criterion.skill:
            return criterion.test.passes([value] if value else [])
        if criterion.place is None:
            return self._person_passes(criterion)
        return self._holders(criterion).get(criterion.test.comparable(value), frozenset())

    def _offer(self, rule: Rule, met: frozenset[Criterion], values: Values) -> Offer | None:
        score, groups = rule.score, []
        for criterion in rule.criteria:
            if criterion.skill:
                groups.append((criterion, self.meets(criterion, values)))
            elif criterion in met:
                score += criterion.score
            elif criterion.required:
                return None
        return Offer(rule, self._scores(rule, score, tuple(groups)))

    def _score(
        self, rule: Rule, score: int, groups: tuple[tuple[Criterion, frozenset[int]], ...]
    ) -> dict[int, int]:
        required = [people for criterion, people in groups if criterion.required]
        eligible = frozenset.intersection(*required) if required else rule.candidates
        scores = {
            person: score
            + rule.candidates[person]
            + sum(criterion.score for criterion, people in groups if person in people)
            for person in eligible
            if person in rule.candidates
        }
        return dict(sorted(scores.items(), key=lambda each: (-each[1], each[0])))

    def _index_passing(self, criterion: Criterion) -> frozenset[int]:
        test, skill = criterion.test, criterion.skill
        return frozenset(pk for pk, own in self.skills.items() if test.passes(own.get(skill, ())))

    def _index_holders(self, criterion: Criterion) -> dict[Any, frozenset[int]]:
        holders: dict[Any, set[int]] = {}
        for person, own in self.skills.items():
            for text in own.get(criterion.skill, ()):
                holders.setdefault(criterion.test.comparable(text), set()).add(person)
        return {value: frozenset(people) for value, people in holders.items() if value is not None}

    def _rule(self, spec: RuleSpec, zone: tzinfo) -> Rule:
        everyone = dict.fromkeys(self.skills, 0) if spec.everyone else {}
        criteria = [
            Criterion(
                each,
                Comparison(each, zone),
                self.fields.index(each.key) if each.key else None,
                fold(each.skill),
                each.required,
                each.score,
            )
            for each in spec.criteria
        ]
        return Rule(
            spec.id,
            spec.name,
            spec.score,
            spec.minimum_score,
            spec.exclusive,
            spec.assignee_filter,
            spec.workload_weight,
            everyone | dict(spec.candidates),
            criteria,
        )
