"""What goes into the books, and what comes out."""

from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

Expiry = date | None
"""The last day on which points can be spent. None is never."""


class Posting(NamedTuple):
    """A pending transaction."""

    id: int
    member: int
    type: str
    points: int | None
    partner: int | None
    day: date
    expires: Expiry
    amount: Decimal | None = None
    moment: datetime | None = None
    """Of a return that has a time of day."""


class Line(NamedTuple):
    """A ledger entry."""

    member: int
    transaction: int | None
    type: str
    points: int
    block: int | None
    day: date
    expires: Expiry


class Rejected(Exception):
    pass
