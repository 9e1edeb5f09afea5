"""Gives open assignments the times that their service level gives now."""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from sla import store
from sla.models import ServiceLevel
from sla.overdue import Overdue
from sla.rules.case import Case

MOST_TRIED = 20_000
"""By a page, which must answer in a second or two."""


class Forecast(NamedTuple):
    open: int
    changed: int
    events: int
    notifications: int
    is_estimate: bool


def plan_again(cases: Iterable[Case]) -> tuple[list[Case], Overdue]:
    """Returns those whose times have changed, and what is now overdue on them. Saves nothing."""
    overdue, changed = Overdue(store.rules(), store.now()), []
    for case in cases:
        if case.resolved:
            continue
        before = (case.goal, case.deadline, case.next_late)
        case.plan(overdue.rules[case.service_level_id])
        if (case.goal, case.deadline, case.next_late) != before:
            case.forget_failures()
            overdue.count(case)
            changed.append(case)
    return changed, overdue


def forecast(level: ServiceLevel) -> Forecast:
    """Says what recomputing would do. Of very many assignments it tries an even sample."""
    count = level.count_open()
    every = ceil(count / MOST_TRIED) or 1
    tried = store.select(
        "WHERE service_level_id = %s AND resolved IS NULL AND hashint8(id) %% %s = 0",
        [level.pk, every],
    )
    changed, overdue = plan_again(tried)
    scale = count / (len(tried) or 1) if every > 1 else 1
    figures = [round(n * scale) for n in (len(changed), overdue.events, overdue.notifications)]
    return Forecast(count, figures[0], figures[1], figures[2], is_estimate=every > 1)
