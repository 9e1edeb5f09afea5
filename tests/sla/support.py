from datetime import UTC, datetime, timedelta

from django.utils import timezone

from console.kit.config import config_file, system_preference
from sla.escalation.interval import Settings, run_interval
from sla.models import Assignment
from tests.support.work import exported, load

WEEKDAYS = {"mon-fri": ["09:00-17:00"]}
GOAL = {"after": "2h", "urgency": 20}
FULL = {
    "goal": GOAL,
    "deadline": {"after": "8h", "urgency": 30, "reassign": "duty-manager"},
    "late": {"every": "4h", "times": 3, "urgency": 10},
}


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def ago(hours):
    return (timezone.now() - timedelta(hours=hours)).replace(microsecond=0)


def level(name="Support", **rule):
    config_file.apply({"service_levels": [{"name": name, **(rule or FULL)}]})


def calendar(hours=WEEKDAYS, **more):
    config_file.apply({"calendars": [{"name": "Office", "hours": hours, **more}]})
    return "Office"


def prefer(**values):
    for name, value in values.items():
        system_preference.find(name).set(value)


def add(count=1, hours=3, level="Support", prefix="T", **options):
    """T1 is the oldest."""
    start = ago(hours)
    rows = [
        f"{prefix}{n},{level},{(start - timedelta(seconds=count - n)).isoformat()},desk"
        for n in range(1, count + 1)
    ]
    return load("sla-assignments", "\n".join(["id,service_level,start,assignee", *rows]), **options)


def get(key="T1"):
    return Assignment.objects.get(key=key)


def interval():
    return run_interval("test", Settings.read())


def drain():
    while interval().go_on:
        pass


def fired(*columns):
    rows = [tuple(each[name] for name in columns) for each in exported("sla-events")]
    return rows if len(columns) > 1 else [value for (value,) in rows]
