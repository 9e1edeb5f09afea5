"""The one interface between History Mass Sync and an index."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from django.db.models import QuerySet
from django.db.models.query import RawQuerySet

from splitter.engine.component import Retry
from splitter.history.models import Order

MAX_RESULTS = 10_000


class Unreachable(Retry):
    """The index cannot answer now, through no order's fault."""


@dataclass
class Receipt:
    """What the index has acknowledged, as array literals that SQL takes as they are."""

    count: int
    keys: str
    versions: str
    refused: dict[int, str] = field(default_factory=dict)
    postponed: str = ""
    """Why the index asked for some orders to be sent again."""


@dataclass(frozen=True)
class Query:
    text: str = ""
    id: str = ""
    enterprise: str = ""
    since: datetime | None = None
    before: datetime | None = None
    oldest_first: bool = False


@dataclass
class Hits:
    count: int
    orders: list[Order]


class Index(Protocol):
    def put(self, name: str, orders: RawQuerySet[Any]) -> Receipt:
        """Writes one batch. Writing it again changes nothing."""

    def publish(self, name: str) -> None:
        """Makes what was written searchable."""

    def remove(self, orders: QuerySet[Any]) -> None:
        """Takes each out of the index that its `index_name` names."""

    def lacking(self, orders: QuerySet[Order]) -> Iterator[str]:
        """Yields the ids of the orders that their index does not hold at their present version."""

    def count_by_month(self, enterprise: str) -> dict[int, int]: ...

    def search(self, query: Query, start: int, size: int) -> Hits:
        """Searches the orders.

        All words of the text must occur, and its last may be the beginning of a word.
        An order whose id is the text comes first, then the others by date.
        """
