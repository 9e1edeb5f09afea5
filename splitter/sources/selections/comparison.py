"""Compares what a selection finds now with what earlier runs have done."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.db import transaction
from django.db.models.expressions import RawSQL

from console.kit import sql
from splitter.engine.keys import Keys
from splitter.sources.selections.selected import Selected


def count_done(selected: Selected, done: RawSQL, seconds: float) -> int:
    """Counts the selected keys that are done. Raises TimeoutError after about so many seconds."""
    with _copied(selected, time.monotonic() + seconds):
        sql.execute("SELECT set_config('statement_timeout', %s, true)", [f"{seconds:g}s"])
        both = f"SELECT count(*) FROM (({done.sql}) INTERSECT TABLE selected) AS twice"
        ((count,),) = sql.fetch(both, done.params)
    return int(count)


def not_done(selected: Selected, done: RawSQL, size: int) -> tuple[int, Keys]:
    """Counts the selected keys that are not done, and gives the first so many of them."""
    with _copied(selected, math.inf):
        rest = f"""SELECT key, count(*) OVER () FROM (TABLE selected EXCEPT ({done.sql})) AS rest
                   ORDER BY key LIMIT %s"""
        first = sql.fetch(rest, [*done.params, size])
    return first[0][1] if first else 0, Keys.of(
        [key for key, _ in first], selected.key_type.engine_type
    )


@contextmanager
def _copied(selected: Selected, deadline: float) -> Iterator[None]:
    """Copies the keys into the temporary table `selected`, for the length of the block."""
    engine_type = selected.key_type.engine_type
    with transaction.atomic():
        sql.execute(f"CREATE TEMPORARY TABLE selected (key {engine_type})")
        with closing(iter(selected)) as chunks:
            for keys in chunks:
                if time.monotonic() > deadline:
                    raise TimeoutError
                insert = f"INSERT INTO selected SELECT unnest(%s::{engine_type}[])"
                sql.execute(insert, [keys.literal])
        yield
        transaction.set_rollback(True)
