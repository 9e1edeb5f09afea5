"""Tells the records, which are a lower layer, who owns each of them."""

from typing import Any

from django.db.models import F, FilteredRelation, Q, QuerySet

from splitter.assignment.models import Person
from splitter.records.models import Record


def annotate(records: QuerySet[Record]) -> QuerySet[Any]:
    primary = FilteredRelation("assignments", condition=Q(assignments__primary=True))
    return records.alias(primary_seat=primary).annotate(owner=F("primary_seat__person__key"))


def ids() -> list[str]:
    return list(Person.objects.values_list("key", flat=True))
