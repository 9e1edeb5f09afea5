"""Counts the records that meet a rule's criteria, by the comparisons that a run makes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.utils import timezone

from console.kit import sql
from splitter.assignment import store
from splitter.assignment.rules.scoring import Rulebook
from splitter.assignment.rules.specs import CriterionSpec, RuleSpec
from splitter.assignment.runs import freezing
from splitter.records.models import ObjectType

# Someone is typing, and waits for the answer. Past this many different records it is an estimate.
MOST_COMPARED = 50_000


@dataclass
class CriterionMatches:
    spec: CriterionSpec
    count: int
    """Of records or, if it tests only the person, of candidates."""
    unheld: list[str]
    """The values that it lists, and that no record has."""


@dataclass
class Matches:
    total: int
    count: int = 0
    is_estimate: bool = False
    criteria: list[CriterionMatches] = field(default_factory=list)


def count_matches(
    object_type: ObjectType, specs: list[CriterionSpec], candidates: set[int]
) -> Matches:
    """Counts the records for which one candidate meets all that is required.

    Without candidates, everyone stands in for them.
    """
    total = object_type.records.count()
    if not specs or not total:
        return Matches(total, total)
    rulebook = _rulebook(specs, candidates)
    groups = _groups(object_type, rulebook.fields, percent=100) if rulebook.fields else [(total,)]
    is_estimate = len(groups) > MOST_COMPARED
    if is_estimate:
        groups = _groups(object_type, rulebook.fields, percent=100 * MOST_COMPARED / 2 / total)
    scale = total / sum(group[-1] for group in groups)
    matches, passing = Matches(total, is_estimate=is_estimate), groups
    for criterion in rulebook.rules[0].criteria:
        if (place := criterion.place) is None:
            people = rulebook.meets(criterion, [])
            assert isinstance(people, frozenset)
            matches.criteria.append(CriterionMatches(criterion.spec, len(people), []))
            continue
        counts: Counter[str | None] = Counter()
        for group in groups:
            counts[group[place]] += group[-1]
        met = {value for value in counts if rulebook.meets(criterion, [value] * (place + 1))}
        if criterion.required:
            passing = [group for group in passing if group[place] in met]
        count = round(scale * sum(counts[value] for value in met))
        unheld = [] if is_estimate else criterion.test.unheld(filter(None, counts))
        matches.criteria.append(CriterionMatches(criterion.spec, count, unheld))
    if any(each.skill and each.required for each in specs):
        columns = [[group[place] for group in passing] for place in range(len(rulebook.fields))]
        offered = zip(passing, rulebook.offers_by_column(columns, len(passing)), strict=True)
        passing = [group for group, offers in offered if any(each.scores for each in offers)]
    matches.count = round(scale * sum(group[-1] for group in passing))
    return matches


def _rulebook(specs: list[CriterionSpec], candidates: set[int]) -> Rulebook:
    rule = RuleSpec(
        id=0,
        name="",
        score=0,
        minimum_score=0,
        exclusive=False,
        assignee_filter="",
        everyone=True,
        workload_weight=0,
        criteria=specs,
        candidates=[],
    )
    people = [each for each in freezing.freeze_people([rule]) if each.active]
    people = [each for each in people if each.id in candidates or not candidates]
    return Rulebook([rule], None, people, timezone.get_default_timezone())


def _groups(object_type: ObjectType, fields: list[str], percent: float) -> list[tuple[Any, ...]]:
    """Lists each combination of the fields' values, followed by how many records have it."""
    columns = ", ".join(map(store.column, fields))
    sample = f"TABLESAMPLE BERNOULLI ({percent:f}) REPEATABLE (1)" if percent < 100 else ""
    return sql.fetch(
        f"""SELECT {columns}, count(*) FROM records_record {sample}
            WHERE object_type_id = %s GROUP BY {columns} LIMIT %s""",
        [object_type.pk, MOST_COMPARED + 1],
    )
