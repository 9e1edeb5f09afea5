"""Keeps which records stand behind each counter of a run, so that a screen can list them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from django.db.models.expressions import RawSQL

from console.kit import sql
from splitter.assignment.models import Change, Outcome
from splitter.engine.models import Run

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


def records_of(run_id: int, counter: str) -> RawSQL:
    return RawSQL(
        "SELECT unnest(records) FROM assignment_outcome WHERE run_id = %s AND %s = ANY(counters)",
        [run_id, counter],
    )


def purge(run: Run) -> None:
    """Removes all that the run has kept about single records."""
    Change.objects.filter(run=run).delete()
    Outcome.objects.filter(run=run).delete()
