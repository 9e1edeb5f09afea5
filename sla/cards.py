from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import Q
from django.urls import reverse

from console.kit.ui.dashboard_card import Card
from sla.models import Assignment, ServiceLevel
from sla.models.assignment import OVERDUE, PARKED, UNRESOLVED, WITHDRAWN
from sla.preferences import INTERVAL
from sla.views import figures

PATIENCE = timedelta(minutes=5)


def cards(user: User) -> list[Card]:
    levels = list(ServiceLevel.objects.values_list("name", "outdated"))
    if not (levels and user.has_perms(["sla.view_assignment", "sla.view_interval"])):
        return []
    problems = [
        f"The service level {name} has changed, and its open assignments have their former times."
        for name, outdated in levels
        if outdated
    ]
    if parked := _count(PARKED):
        problems.append(f"SLA assignments that are parked because an action fails: {parked:,}.")
    waiting = figures.due().count()
    if waiting and not figures.nodes():
        problems.append("SLA events are due, and the agent runs on no server.")
    elif waiting and figures.is_behind(PATIENCE + timedelta(seconds=INTERVAL.get())):
        problems.append("The SLA agent is not keeping up with the events that fall due.")
    counts: dict[str, object] = {
        # Indexes alone give these two, where counting the open ones would read each of them.
        "Open": _count(UNRESOLVED) - _count(WITHDRAWN),
        "Overdue": _count(OVERDUE),
        "Events due": waiting,
    }
    return [Card("Service levels", reverse("sla_agent"), counts, problems)]


def _count(condition: Q) -> int:
    return Assignment.objects.filter(condition).count()
