"""Takes due assignments and fires their events. All of it belongs in one transaction."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from zoneinfo import ZoneInfo

from django.conf import settings
from django.urls import reverse

from console.kit import outbox, sql
from console.kit.models import Notification
from sla import store
from sla.rules.case import DEADLINE, GOAL, Case, Fired, Rule

# A row that changed while this statement ran is checked again once it is locked. So none is
# taken that has just been resolved, paused or fired.
CLAIM = "WHERE {due} ORDER BY wake_at, id LIMIT {count} FOR NO KEY UPDATE SKIP LOCKED"


def due(type: str, levels: Collection[int], among_them: bool) -> str:
    """Writes the condition for the due assignments that have one of these levels, or none."""
    return f"""next_type = {sql.literal(type)} AND wake_at <= statement_timestamp()
               AND (service_level_id = ANY('{sql.array(levels)}')) = {among_them}"""


def claim(condition: str, count: int) -> list[Case]:
    return store.select(CLAIM.format(due=condition, count=count))


def fire(cases: Sequence[Case], rules: Mapping[int, Rule]) -> list[Fired]:
    """Fires the next event of each, with all its effects but a user's action."""
    events = [case.fire(rules[case.service_level_id]) for case in cases]
    store.update(cases, store.CHANGED_BY_EVENTS)
    store.record(events)
    by_channels = defaultdict(list)
    for case, event in zip(cases, events, strict=True):
        rule = rules[case.service_level_id]
        if (step := rule.steps[event.type]).notify:
            by_channels[step.channels].append(_notification(case, rule, event))
    for channels, notifications in by_channels.items():
        outbox.notify(*notifications, channels=channels)
    return events


def _notification(case: Case, rule: Rule, event: Fired) -> Notification:
    what = {GOAL: "has passed its goal", DEADLINE: "has passed its deadline"}
    holder = "Reassigned to" if event.reassigned else "Assigned to"
    due = event.due.astimezone(ZoneInfo(rule.hours.zone if rule.hours else settings.TIME_ZONE))
    return Notification(
        subject=f"{case.key} {what.get(event.type, f'is still late ({event.number})')}",
        body=f"{rule.name}, due {due:%Y-%m-%d %H:%M %Z}. Urgency {event.urgency}. "
        f"{holder} {case.assignee or 'nobody'}.",
        path=_page().format(case.id),
    )


@cache
def _page() -> str:
    """Gives the address of an assignment's page.

    It is resolved once, as doing so for each event takes a tenth of the agent's time.
    """
    return reverse("sla_assignment", args=[0]).replace("/0/", "/{}/")
