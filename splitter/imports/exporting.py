"""What the kinds' exports share."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet

from console.kit.files.export import Export
from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.imports.query_export import QueryExport

FETCHED = 5000
"""Rows at a time, so that an export of any length fits in memory."""


def columns_of(rows: QuerySet[Any, Any], headings: Sequence[str], **paths: str) -> Export:
    """Makes an export of a query.

    A heading is the name of a field, unless `paths` gives its ORM lookup.
    """
    return export_of(rows.values_list(*(paths.get(each, each) for each in headings)), headings)


def export_of(values: QuerySet[Any, Any], headings: Sequence[str]) -> Export:
    """Makes an export of a `values_list` that has a column for each heading."""
    return QueryExport(headings, values.iterator(FETCHED), values)


def with_details(run: Run) -> Run:
    if run.purged:
        raise Refusal(f"{run} is past its retention period: its details were purged.", "run")
    return run
