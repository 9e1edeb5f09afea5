"""PostgreSQL's full-text search. Documents never leave the database."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.db.models import BooleanField, Exists, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.query import RawQuerySet

from console.kit import sql
from splitter.history.index.base import Hits, Query, Receipt
from splitter.history.index.words import WORDS, words_of
from splitter.history.models import Entry, Order
from splitter.history.rules import months

# Indexes a query's orders, and returns the receipt.
PUT = f"""
    WITH saved AS (
        INSERT INTO history_entry (order_id, order_date, version, index_name, enterprise, words)
        SELECT id, order_date, version, %s, enterprise, {WORDS}::tsvector
        FROM ({{orders}}) AS orders
        ON CONFLICT (order_id) DO UPDATE
        SET (order_date, version, index_name, words)
          = (excluded.order_date, excluded.version, excluded.index_name, excluded.words)
        RETURNING order_id, version)
    SELECT count(*), coalesce(array_agg(order_id), ARRAY[]::bigint[])::text,
           coalesce(array_agg(version), ARRAY[]::int[])::text
    FROM saved
"""


class BuiltInIndex:
    def put(self, name: str, orders: RawQuerySet[Any]) -> Receipt:
        """Indexes a batch.

        A document that PostgreSQL refuses raises, and the caller halves the batch to find it.
        """
        statement = PUT.format(orders=orders.raw_query)
        return Receipt(*sql.fetch(statement, [name, *(orders.params or ())])[0])

    def publish(self, name: str) -> None:
        """Does nothing, because the commit has made the documents visible."""

    def remove(self, orders: QuerySet[Any]) -> None:
        Entry.objects.filter(pk__in=orders.values("pk")).delete()

    def lacking(self, orders: QuerySet[Order]) -> Iterator[str]:
        held = Entry.objects.filter(pk=OuterRef("pk"), version=OuterRef("version"))
        return orders.filter(~Exists(held)).values_list("key", flat=True).iterator()

    def count_by_month(self, enterprise: str) -> dict[int, int]:
        counts = sql.fetch(
            """SELECT date_trunc('month', period AT TIME ZONE %s), sum(indexed)::bigint
               FROM history_ordercount WHERE enterprise = %s GROUP BY 1 HAVING sum(indexed) > 0""",
            [settings.TIME_ZONE, enterprise],
        )
        return {months.of(day): count for day, count in counts}

    def search(self, query: Query, start: int, size: int) -> Hits:
        limits = {
            "enterprise": query.enterprise,
            "order_date__gte": query.since,
            "order_date__lt": query.before,
        }
        entries = Entry.objects.filter(**{name: each for name, each in limits.items() if each})
        ordering: list[Any] = ["order_date", "pk"] if query.oldest_first else ["-order_date", "-pk"]
        if query.id:
            entries = entries.filter(pk__in=_called(query.id))
        if query.text:
            matches = _has_words(words_of(query.text))
            if exact := _called(query.text):
                matches |= Q(pk__in=exact)
                entries = entries.alias(exact=Q(pk__in=exact))
                ordering.insert(0, "-exact")
            entries = entries.filter(matches)
        keys = list(entries.order_by(*ordering).values_list("pk", flat=True)[start : start + size])
        orders = Order.objects.in_bulk(keys)
        return Hits(entries.count(), [orders[key] for key in keys])


def _has_words(words: list[str]) -> Q:
    if not words:
        return Q(pk__in=[])
    # A cast, because PostgreSQL's parser would cut the words again, in its own way.
    return Q(RawSQL("words @@ %s::tsquery", [" & ".join(words) + ":*"], BooleanField()))


def _called(key: str) -> list[int]:
    return list(Order.objects.filter(key=key).values_list("pk", flat=True))
