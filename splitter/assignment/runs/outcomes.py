"""Keeps which records stand behind each counter of a run, so that a screen can list them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from django.db.models import BooleanField
from django.db.models.expressions import RawSQL

from console.kit import sql
from splitter.assignment.models import Change, Outcome
from splitter.engine.models import Run

FEW = 20_000

Outcomes = Mapping[tuple[str, ...], Sequence[int]]
"""Records, by all the counters that they are counted under."""


def keep(run: Run, outcomes: Outcomes) -> None:
    sql.copy(
        "assignment_outcome (run_id, counters, records)",
        (
            f"{sql.csv_line([run.pk, names, tuple(records)])}\n"
            for names, records in outcomes.items()
            if records
        ),
    )


def count(outcomes: Outcomes) -> Counter[str]:
    counters: Counter[str] = Counter()
    for names, records in outcomes.items():
        counters.update(dict.fromkeys(names, len(records)))
    return +counters


def are_kept(run: Run, counter: str) -> bool:
    return Outcome.objects.filter(run=run, counters__contains=[counter]).exists()


def is_counted_under(run_id: int, counter: str) -> RawSQL:
    """Makes a filter for the records behind a counter."""
    kept = "FROM assignment_outcome WHERE run_id = %s AND %s = ANY(counters)"
    condition = f"records_record.id IN (SELECT unnest(records) {kept})"
    ((count,),) = sql.fetch(f"SELECT sum(cardinality(records)) {kept}", [run_id, counter])
    if (count or 0) > FEW:
        # The planner takes every array for a short one, and would fetch each record to sort them.
        # A condition that it cannot turn into a join lets it read them in order, and stop early.
        condition = f"({condition}) IS TRUE"
    return RawSQL(condition, [run_id, counter], BooleanField())


def purge(run: Run) -> None:
    """Removes all that the run has kept about single records."""
    Change.objects.filter(run=run).delete()
    Outcome.objects.filter(run=run).delete()
