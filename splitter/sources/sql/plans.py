"""Reads the plans that EXPLAIN gives as JSON."""

from collections.abc import Iterator
from typing import Any

import psycopg


def estimated_rows(connection: psycopg.Connection[Any], query: str) -> int:
    ((plans,),) = connection.execute(f"EXPLAIN (FORMAT JSON) {query}")
    return int(plans[0]["Plan"]["Plan Rows"])


def nodes(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields a node of a plan, and all below it."""
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes(child)
