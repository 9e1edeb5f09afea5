"""The queries that sync, archive and their screens share."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Exists, F, OuterRef, QuerySet
from django.db.models.query import RawQuerySet
from django.utils.timezone import get_default_timezone

from console.kit import sql
from console.kit.sql import storable
from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.history.index.base import Receipt
from splitter.history.models import IndexException, LiveOrder, Order, Staged
from splitter.history.rules import months
from splitter.history.rules.scope import Scope

ORDERS_LOCK = "history orders"
IS_STAGED = Exists(Staged.objects.filter(order=OuterRef("pk"), version=OuterRef("version")))
IS_WAIVED = Exists(IndexException.objects.filter(order=OuterRef("pk"), waived=True))

# Stages acknowledged orders, and clears their exceptions. A second run stages none of them again.
STAGE = """
    WITH acknowledged AS (
        SELECT * FROM unnest(%s::bigint[], %s::int[]) AS receipt (id, version)),
    cleared AS (
        DELETE FROM history_indexexception WHERE order_id = ANY(ARRAY(SELECT id FROM acknowledged)))
    INSERT INTO history_staged AS staged (order_id, version, index_name, run_id)
    SELECT id, version, %s, %s FROM acknowledged
    ON CONFLICT (order_id) DO UPDATE
    SET (version, index_name, run_id) = (excluded.version, excluded.index_name, excluded.run_id)
    WHERE staged.version <> excluded.version
"""
HOLD_IMPORTS = f"SELECT pg_advisory_xact_lock_shared(hashtextextended('{ORDERS_LOCK}', 0))"


def hold_imports() -> None:
    """Keeps imports from changing any order until this transaction ends. Other batches go on."""
    sql.execute(HOLD_IMPORTS)


class Source:
    """A query of orders, compiled once for all the batches that are taken from it."""

    def __init__(self, orders: QuerySet[Any]) -> None:
        self.query, self.parameters = orders.query.sql_with_params()

    def batch(self, keys: Keys) -> RawQuerySet[Any]:
        query = f"SELECT * FROM ({self.query}) AS source WHERE id = {sql.ANY_ID}"
        return LiveOrder.objects.raw(query, (*self.parameters, keys.literal))


def within(scope: Scope) -> QuerySet[LiveOrder]:
    zone = get_default_timezone()
    return LiveOrder.objects.filter(
        enterprise=scope.enterprise,
        order_date__gte=months.start(scope.first, zone),
        order_date__lt=months.start(months.following(scope.last), zone),
        **{"colony": scope.colony} if scope.colony else {},
    )


def pending(orders: QuerySet[LiveOrder]) -> QuerySet[LiveOrder]:
    return orders.filter(~IS_STAGED, ~IS_WAIVED, draft=False)


def indexed() -> QuerySet[Order]:
    """Finds what the index must hold: the staged orders and the archived ones."""
    return Order.objects.exclude(index_name="")


def once_staged(pks: list[int]) -> QuerySet[Any]:
    """Finds those of the orders that an index holds, at whichever version, with its name."""
    orders = LiveOrder.objects.filter(pk__in=pks, staged__isnull=False)
    return orders.annotate(index_name=F("staged__index_name"))


def stage(receipt: Receipt, index_name: str, run: Run) -> int:
    return sql.execute(STAGE, [receipt.keys, receipt.versions, index_name, run.pk])


def list_exceptions(reasons: Mapping[int, str], index_name: str, run: Run) -> None:
    latest = {"index_name": index_name, "run": run, "epoch": run.epoch}
    IndexException.objects.bulk_create(
        [
            IndexException(order_id=pk, reason=storable(reason), **latest)
            for pk, reason in sorted(reasons.items())
        ],
        update_conflicts=True,
        unique_fields=["order"],
        update_fields=[*latest, "reason", "failed_at"],
    )


def ids_of(keys: list[Any]) -> dict[Any, str]:
    return dict(Order.objects.filter(pk__in=keys).values_list("pk", "key"))
