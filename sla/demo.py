"""A help desk with two months of tickets, some of them open and about to escalate."""

import random
from datetime import timedelta

from console.kit.config import config_file
from console.kit.ui.dashboard_card import Story
from sla import store
from sla.models import ServiceLevel
from sla.rules.case import Case

STORY = Story(
    "A help desk's open tickets escalate as they pass their goals and deadlines.",
    "Resolve the most urgent",
    "admin:sla_assignment_changelist",
)
CONFIGURATION = {
    "calendars": [
        {
            "name": "Berlin office",
            "time_zone": "Europe/Berlin",
            "hours": {"mon-fri": ["08:00-12:00", "13:00-17:00"]},
            "country": "DE-BE",
        }
    ],
    "service_levels": [
        {
            "name": "Incident",
            "goal": {"after": "30m", "urgency": 20, "notify": False},
            "deadline": {"after": "2h", "urgency": 30, "reassign": "on-call"},
            "late": {"every": "1h", "times": 3, "notify": False},
        },
        {
            "name": "Service request",
            "calendar": "Berlin office",
            "goal": {"after": "8h", "notify": False},
            "deadline": {"after": "24h", "urgency": 20, "notify": False},
        },
    ],
}
DESKS = ["first-line", "network", "workplace", "accounts"]
RESOLVED, OPEN = 1500, 120


def load(servers: list[str]) -> None:
    config_file.apply_new(CONFIGURATION)
    names = [each["name"] for each in CONFIGURATION["service_levels"]]
    levels = {each.pk: each.rule for each in ServiceLevel.objects.filter(name__in=names)}
    chance, now, cases = random.Random(7), store.now(), []
    for number, id in enumerate(store.new_ids(RESOLVED + OPEN)):
        level, rule = chance.choice(list(levels.items()))
        allowed = rule.steps["deadline"].length or timedelta()
        is_open = number >= RESOLVED
        age = allowed * chance.uniform(0, 5 if rule.hours else 1.2)
        start = now - (age if is_open else timedelta(days=chance.uniform(0, 60)))
        desk = chance.choice(DESKS)
        case = Case(id, f"SAMPLE-{number + 1:04}", level, start.replace(microsecond=0), desk, desk)
        case.plan(rule)
        if not is_open:
            took = allowed * chance.lognormvariate(-0.8, 0.6)
            case.resolved = min(case.clock(rule).add(case.start, took), now)
        cases.append(case)
    store.insert(cases)
