"""Moves staged orders to the archive, but never one that could not be found again."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from django import forms
from django.db.models import QuerySet
from django.utils.timezone import get_default_timezone

from console.kit import sql
from console.kit.files.text import fold
from console.kit.lookups import Among
from console.kit.refusal import Refusal, some
from console.kit.wording import counted
from splitter.engine.component import Context, Group, Result, Selection, cleaned
from splitter.engine.keys import Keys
from splitter.engine.request import Request
from splitter.history import coverage, store
from splitter.history.frozen import ArchiveSettings
from splitter.history.index import choice
from splitter.history.index.base import Index
from splitter.history.models import Enterprise, LiveOrder, Order
from splitter.history.rules import months
from splitter.history.runs.order_component import OrderComponent, index_of
from splitter.history.runs.rebuild import EnterpriseParameters
from splitter.links.models import Link

MAX_DAYS = 100_000
LINKED = "archive_linked_orders"
REBUILD = "Rebuild the index first (rebuild_order_index)."
# Moves those of the orders that are still staged and old enough.
MOVE = f"""
    WITH moved AS (
        DELETE FROM history_liveorder live USING history_staged staged
        WHERE live.id = {sql.ANY_ID}
          AND staged.order_id = live.id AND staged.version = live.version
          AND live.order_date < %s
        RETURNING live.*, staged.index_name),
    unstaged AS (DELETE FROM history_staged WHERE order_id = ANY(ARRAY(SELECT id FROM moved)))
    INSERT INTO history_archivedorder
        (id, key, enterprise, order_date, colony, draft, document, version, index_name, archived_at)
    SELECT id, key, enterprise, order_date, colony, draft, document, version, index_name, now()
    FROM moved
"""


class ArchiveParameters(EnterpriseParameters):
    older_than = forms.IntegerField(
        label="Older than (days)",
        min_value=0,
        max_value=MAX_DAYS,
        help_text="Staged orders dated more than this many days ago are moved. Required.",
    )


class Archive(OrderComponent[ArchiveSettings]):
    name = "archive_orders"
    label = "Archive orders"
    group = Group.HISTORY
    summary = "Move old staged orders to the archive, where they can still be searched."
    form = ArchiveParameters
    settings_type = ArchiveSettings

    def stand_in(self, request: Request) -> Request:
        if links_that_move(cleaned(self.form, request.parameters)["enterprise"]):
            return replace(request, component=LINKED)
        return request

    def freeze(self, request: Request) -> ArchiveSettings:
        common = self.common_settings(request)
        Enterprise.require(common["enterprise"])
        return ArchiveSettings(**common, before=cutoff(common["older_than"]))

    def next_step(self, context: Context[ArchiveSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        return Selection("Staged orders", checked_and_due(context).values("pk"))

    def process(self, context: Context[ArchiveSettings], keys: Keys) -> Result:
        store.hold_imports()
        # Again, since the index may have been lost while the run worked or was paused.
        require_held(index_of(context.settings), store.indexed().filter(Among(keys.literal)))
        moved = sql.execute(MOVE, [keys.literal, context.settings.before])
        passed = {"no_longer_staged": keys.size - moved} if moved < keys.size else {}
        return Result({"archived": moved, **passed})


@dataclass
class Preview:
    enterprise: str
    before: datetime
    count: int
    obstacle: str
    tables: list[str]
    """The linked tables whose real rows are moved too."""


def checked_and_due(context: Context[ArchiveSettings]) -> QuerySet[LiveOrder]:
    """Checks the index first. That reads every order, which a request must not wait for."""
    enterprise, index = context.settings.enterprise, index_of(context.settings)
    context.report("Checking the index")
    if problem := obstacle(enterprise, coverage.grid(enterprise), index):
        raise Refusal(problem)
    require_held(index, store.indexed().filter(enterprise=enterprise))
    return _due(enterprise, context.settings.before)


def links_that_move(enterprise: str) -> list[Link]:
    """Finds the links that may hold the enterprise's orders, and whose archiving moves rows."""
    links = Link.objects.filter(kind="history-orders", direction=Link.Direction.IN)
    return [
        link
        for link in links
        if link.moves_rows
        and all(
            value == enterprise for name, value in link.set.items() if fold(name) == "enterprise"
        )
    ]


def preview(enterprise: str, older_than: int) -> Preview:
    Enterprise.require(enterprise)
    before = cutoff(older_than)
    rows = coverage.grid(enterprise)
    with choice.reading() as index:
        problem = obstacle(enterprise, rows, index)
    tables = [f"{link.table} on {link.source}" for link in links_that_move(enterprise)]
    return Preview(enterprise, before, _count_due(enterprise, rows, before), problem, tables)


def _count_due(enterprise: str, rows: list[coverage.Month], before: datetime) -> int:
    """Reads only the orders of the last month. The earlier months have their stored counts."""
    zone = get_default_timezone()
    last = months.of(before.astimezone(zone))
    earlier = sum(row.staged for row in rows if row.number < last)
    in_the_last = _due(enterprise, before).filter(order_date__gte=months.start(last, zone))
    return earlier + in_the_last.count()


def obstacle(enterprise: str, rows: list[coverage.Month], index: Index) -> str:
    if pending := sum(row.pending for row in rows):
        where = some([row.month for row in rows if row.pending], 6)
        return (
            f"{enterprise} has {counted(pending, 'order')} not indexed, in {where}. Sync those "
            "months, and correct or waive any exceptions, first."
        )
    coverage.add_indexed(rows, index.count_by_month(enterprise))
    if lost := sum(row.lost for row in rows):
        where = some([row.month for row in rows if row.lost], 6)
        orders = counted(lost, "order")
        return f"The index lacks {orders} that it had acknowledged, in {where}. {REBUILD}"
    return ""


def cutoff(days: int) -> datetime:
    return sql.fetch("SELECT now() - make_interval(days => %s)", [days])[0][0]


def request_for(enterprise: str, older_than: int, configuration: str = "") -> Request:
    return Request(
        Archive.name, configuration, {"enterprise": enterprise, "older_than": older_than}
    )


def _due(enterprise: str, before: datetime) -> QuerySet[LiveOrder]:
    return LiveOrder.objects.filter(store.IS_STAGED, enterprise=enterprise, order_date__lt=before)


def require_held(index: Index, orders: QuerySet[Order]) -> None:
    if lacking := list(islice(index.lacking(orders), 5)):
        raise Refusal(
            f"The index does not hold what was staged, such as {', '.join(lacking)}. {REBUILD}"
        )
