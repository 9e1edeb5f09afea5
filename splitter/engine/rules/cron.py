from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from console.kit.refusal import Refusal, quote, unknown

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@cache
def zones() -> list[str]:
    return sorted(available_timezones())


def check_zone(zone: str) -> None:
    if zone not in zones():
        raise unknown("time zone", zone, zones(), "time_zone")


def check(expression: str, zone: str) -> None:
    check_zone(zone)
    try:
        if _as_fields(expression).startswith("@"):
            raise CronSimError(f"The names are {', '.join(NICKNAMES)}")
        if len(_as_fields(expression).split()) != 5:
            raise CronSimError("It needs five fields: minute, hour, day, month and weekday")
        next(times(expression, zone, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        problem = str(error) or "It never comes round"
        raise Refusal(f"{quote(expression)} is no schedule. {problem}.", "schedule") from error


def times(expression: str, zone: str, after: datetime) -> Iterator[datetime]:
    """Yields a schedule's times in UTC.

    A time of day that the clocks repeat comes once, and those that they skip come as the clocks
    jump. A schedule for every hour names no time of day, and keeps its pace through both.
    """
    for local in CronSim(_with_hours_spelled_out(expression), after.astimezone(ZoneInfo(zone))):
        # Asked during the repeated hour, cronsim offers a time of the hour's first pass.
        if (moment := local.astimezone(UTC)) > after:
            yield (after := moment)


def _with_hours_spelled_out(expression: str) -> str:
    """Like Debian's cron, cronsim ignores a change of the clocks if minute or hour has a star."""
    minute, hour, *days = _as_fields(expression).split()
    if hour in ("*", "*/1"):
        return _as_fields(expression)
    return " ".join([minute.replace("*", "0-59"), hour.replace("*", "0-23"), *days])


def explain(expression: str) -> str:
    return CronSim(_as_fields(expression), datetime.now(UTC)).explain()


def _as_fields(expression: str) -> str:
    return NICKNAMES.get(expression.lower(), expression)
