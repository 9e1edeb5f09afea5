"""A record's owner: the id of its primary assignee, which the area above this layer supplies."""

from collections.abc import Callable
from typing import Any

from django.db.models import Q, QuerySet

from splitter.records.models import Record


class Owners:
    """Assignment fills these in when Django starts."""

    annotate: Callable[[QuerySet[Record]], QuerySet[Any]]
    """Gives each record the annotation `owner`."""
    is_owner: Callable[[str | None], Q]
    """Gives a filter for the records of the person who has this id, or for those of nobody."""
    ids: Callable[[], list[str]]
    """Lists everyone who could be an owner."""


def with_owner(records: QuerySet[Record]) -> QuerySet[Any]:
    """Annotates records with `owner`, which is None for a record that has none.

    It is a join, and not a subquery for each record, so that it also suits a large export.
    """
    return records if "owner" in records.query.annotations else Owners.annotate(records)
