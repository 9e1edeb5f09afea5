"""The hours in which a run may work. The database's clock decides."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from console.kit import sql
from splitter.engine.models import Run


def now() -> datetime:
    ((moment,),) = sql.fetch("SELECT clock_timestamp()")
    return moment.astimezone(UTC)


def closed_for(run: Run) -> timedelta:
    """Says how long it is until the window opens. Nothing while it is open, or without one."""
    if not run.hours:
        return timedelta()
    moment = now()
    return run.hours.next_open(moment) - moment


def why_closed(run: Run) -> str:
    if not run.hours or (opening := run.hours.next_open(moment := now())) == moment:
        return ""
    local = opening.astimezone(ZoneInfo(run.time_zone))
    return f"Outside its window. It goes on by itself on {local:%a %Y-%m-%d at %H:%M %Z}."
