"""Tells the records, which are a lower layer, who owns each of them."""

from typing import Any

from django.db.models import Exists, F, FilteredRelation, OuterRef, Q, QuerySet

from splitter.assignment.models import Assignment, Person
from splitter.records.models import Record


def annotate(records: QuerySet[Record]) -> QuerySet[Any]:
    primary = FilteredRelation("assignments", condition=Q(assignments__primary=True))
    return records.alias(primary_seat=primary).annotate(owner=F("primary_seat__person__key"))


def is_owner(person: str | None) -> Q:
    primary = Assignment.objects.filter(record=OuterRef("pk"), primary=True)
    return ~Q(Exists(primary)) if person is None else Q(Exists(primary.filter(person__key=person)))


def ids() -> list[str]:
    return list(Person.objects.values_list("key", flat=True))
