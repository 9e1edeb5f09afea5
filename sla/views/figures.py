"""The numbers behind the screens."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.db.models.functions import Now, Trunc

from console.kit import sql
from sla.escalation.interval import Settings
from sla.models import Assignment, EventType, Interval, ServiceLevel
from sla.models.assignment import MISSED
from sla.preferences import INTERVAL
from sla.rules.case import TYPES
from splitter.engine.models import Server

RECENT_EVENTS = 10_000
RECENT_INTERVALS = 5
PERIODS = 60
# The newest by id, because an index on the time would slow every event down.
RECENT = f"""
    SELECT type, due, fired FROM (SELECT * FROM sla_event ORDER BY id DESC LIMIT {RECENT_EVENTS}) e
    WHERE acted AND fired > now() - interval '1 day'
"""


def due(within: timedelta = timedelta()) -> QuerySet[Assignment]:
    return Assignment.objects.filter(next_type__in=TYPES, wake_at__lte=Now() + within)


def nodes() -> list[str]:
    settings = Settings.read()
    online = Server.objects.with_status().filter(live=True)  # type: ignore[misc]
    return [each.name for each in online if settings.runs_on(each.name)]


def by_type() -> list[dict[str, Any]]:
    """Gives the backlog, and how long after their time the recent events fired."""
    waiting = due().values_list("next_type").annotate(n=Count("*"), age=Now() - Min("wake_at"))
    backlog = {type: {"backlog": count, "oldest": age} for type, count, age in waiting}
    delays = {
        type: {"fired": count, "median": median, "most": most, "longest": longest}
        for type, count, (median, most, longest) in sql.fetch(
            f"""SELECT type, count(*),
                       percentile_disc(ARRAY[0.5, 0.95, 1]) WITHIN GROUP (ORDER BY fired - due)
                FROM ({RECENT}) recent GROUP BY type"""
        )
    }
    return [
        {"type": type, "backlog": 0, "fired": 0, **backlog.get(type, {}), **delays.get(type, {})}
        for type in EventType
    ]


def recent_intervals() -> dict[str, list[Interval]]:
    last_hour = Interval.objects.filter(ended__gt=Now() - timedelta(hours=1))
    names = {*nodes(), *last_hour.order_by().values_list("node", flat=True).distinct()}
    return {
        name: list(Interval.objects.filter(node=name)[:RECENT_INTERVALS]) for name in sorted(names)
    }


def is_behind(patience: timedelta) -> bool:
    """Says whether every interval for that long has left a backlog.

    Old events alone prove nothing.
    """
    since = Now() - patience
    cleared = Interval.objects.filter(ended__gt=since, backlog=False)
    return Interval.objects.filter(ended__lte=since).exists() and not cleared.exists()


def live_load() -> dict[str, int]:
    """Counts for each type the next interval's events, or those of the busiest recent
    one if more.
    """
    interval = timedelta(seconds=INTERVAL.get())
    coming = dict(due(interval).values_list("next_type").annotate(n=Count("*")))
    busiest = dict(
        sql.fetch(
            f"""SELECT type, max(count) FROM (
                    SELECT type, count(*) FROM ({RECENT}) recent
                    GROUP BY type, date_bin(%s, due, 'epoch')) counts GROUP BY type""",
            [interval],
        )
    )
    events = {type: max(coming.get(type, 0), busiest.get(type, 0)) for type in TYPES}
    return {"nodes": max(len(nodes()), 1), **events}


def attainment(by: str, level: ServiceLevel | None) -> list[dict[str, Any]]:
    """Gives attainment by period, newest first, for the periods in which something was resolved."""
    resolved = Assignment.objects.filter(resolved__isnull=False)
    periods = (
        (resolved.filter(service_level=level) if level else resolved)
        .values_list(Trunc("resolved", by))
        .annotate(total=Count("*"), late=Count("pk", filter=MISSED))
    )
    return [
        {
            "period": period.date(),
            "resolved": total,
            "on_time": total - late,
            "late": late,
            "percent": percent(total - late, total),
        }
        for period, total, late in sorted(periods, reverse=True)
    ]


def percent(part: int, whole: int) -> float:
    """Works out a percentage, rounded down so that 100 means all."""
    return 1000 * part // whole / 10 if whole else 0
