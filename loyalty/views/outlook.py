"""The figures behind a block's gauge, burn-down and projected run-out."""

from datetime import date, timedelta
from typing import Any

from django.db.models import F, Func, OuterRef, QuerySet, Subquery, Sum
from django.utils import timezone

from console.kit.ui.status import Status
from loyalty.models import Entry, PointBlock
from loyalty.rules import forecast


class BlockState(Status):
    IN_USE = "in_use", "good", "Usable"
    LOW = "low", "warn", "Low"
    EMPTY = "empty", "bad", "Empty"
    EARLY = "early", "idle", "Not started"
    ENDED = "ended", "off", "Ended"
    INACTIVE = "inactive", "off", "Inactive"


def state(block: PointBlock) -> BlockState:
    today = timezone.localdate()
    if not block.active:
        return BlockState.INACTIVE
    if (block.end_date or today) < today:
        return BlockState.ENDED
    if not block.remaining:
        return BlockState.EMPTY
    if (block.start_date or today) > today:
        return BlockState.EARLY
    return BlockState.LOW if block.is_low_at(block.remaining) else BlockState.IN_USE


def with_pace(blocks: QuerySet[PointBlock]) -> QuerySet[Any]:
    entries = Entry.objects.filter(block=OuterRef("pk"))
    recent = entries.filter(day__range=(_window_start(), timezone.localdate()))
    return blocks.annotate(
        lately=Subquery(recent.values(sum=Func(F("points"), function="sum"))),
        first_award=Subquery(entries.order_by("day").values("day")[:1]),
    )


def run_out(block: Any) -> date | None:
    """Finds when a block from `with_pace` runs out. One that ends first does not."""
    if not block.lately or state(block) not in (BlockState.IN_USE, BlockState.LOW):
        return None
    since = max(block.first_award, _window_start())
    day = forecast.run_out(block.remaining, int(block.lately), since, timezone.localdate())
    return day if day and day <= (block.end_date or day) else None


def describe(block: PointBlock) -> dict[str, Any]:
    used = dict(block.entries.values_list("day").annotate(Sum("points")))
    days = forecast.burn_down(block.points, used, timezone.localdate())
    return {
        "state": state(block),
        "run_out": run_out(block),
        "window": forecast.WINDOW_DAYS,
        "bars": [(day, left, min(max(100 * left / block.points, 0), 100)) for day, left in days],
    }


def _window_start() -> date:
    return timezone.localdate() - timedelta(forecast.WINDOW_DAYS - 1)
