"""How much of which transactions a reversal or a return undoes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

from loyalty.rules.values import Line, Posting, Rejected

DECIMALS = 6


class Part(NamedTuple):
    """Some of a transaction."""

    points: int
    amount: Decimal


@dataclass
class Original:
    """A transaction that may be undone, whole or in parts."""

    id: int
    member: int
    type: str
    points: int
    status: str
    partner: int | None = None
    day: date = date.min
    amount: Decimal | None = None
    program_rate: Decimal = Decimal(1)
    """The points for a unit when it was received."""
    moment: datetime | None = None
    rest: Part | None = None
    """What has not been undone. None until something has."""
    lines: list[Line] = field(default_factory=list)
    position: int = 0
    """How many entries stand before its lines in the member's ledger."""

    @property
    def rate(self) -> Fraction:
        """The program's, unless that does not give its points, as with a redemption's price."""
        rate = Fraction(self.program_rate)
        if self.amount and floor(Fraction(self.amount) * rate) != self.points:
            return self.points / Fraction(self.amount)
        return rate

    @property
    def left(self) -> Part:
        return self.rest or Part(self.points, self.amount or self._amount_for(self.points))

    def is_after(self, posting: Posting) -> bool:
        if self.moment and posting.moment:
            return self.moment > posting.moment
        return self.day > posting.day

    def by_amount(self, amount: Decimal) -> Part:
        """Leaves the points that the rest of the amount earns.

        Rounding the rest, and not each part, makes any parts add up to the whole.
        """
        kept = floor(Fraction(self.left.amount - amount) * self.rate)
        return Part(max(self.left.points - kept, 0), amount)

    def by_points(self, points: int) -> Part:
        return Part(points, min(self._amount_for(points), self.left.amount))

    def last_lines(self, points: int) -> Iterator[tuple[Line, int]]:
        """Finds so many of its points that are not yet undone, from its last line backwards.

        What stays is then what a smaller transaction would have left.
        """
        undone = self.points - self.left.points
        for line in reversed(self.lines):
            skipped = min(undone, abs(line.points))
            undone -= skipped
            if part := min(points, abs(line.points) - skipped):
                points -= part
                yield line, part

    def undo(self, part: Part) -> None:
        self.rest = Part(self.left.points - part.points, self.left.amount - part.amount)

    def _amount_for(self, points: int) -> Decimal:
        units = ceil(points * 10**DECIMALS / self.rate) if self.rate else 0
        return Decimal(units).scaleb(-DECIMALS)


Refund = list[tuple[Original, Part]]


def of_reversal(posting: Posting, original: Original | None) -> Refund:
    original = _reversible(posting, original)
    posting, left = _measured(posting, original), original.left
    if posting.points is None and posting.amount is not None:
        _require(posting, posting.amount, left.amount)
        return [(original, original.by_amount(posting.amount))]
    if original.rest and not left.points:
        raise Rejected("The transaction that it reverses has been reversed already.")
    if posting.points is None:
        return [(original, left)]
    _require(posting, posting.points, left.points)
    return [(original, original.by_points(posting.points))]


def of_return(posting: Posting, latest_first: Iterable[Original]) -> Refund:
    """Spreads a return over the member's earlier accruals with the same partner."""
    earlier = [
        each
        for each in latest_first
        if each.status == "processed"
        and each.partner == posting.partner
        and not each.is_after(posting)
    ]
    if purchase := next((each for each in earlier if each.amount), None):
        posting = _measured(posting, purchase)
    wanted = short = Decimal(posting.amount or 0 if posting.points is None else posting.points)
    refund = []
    for each in earlier:
        if not short:
            break
        if posting.points is None:
            taken = min(short, each.left.amount)
            part = each.by_amount(taken)
        else:
            taken = min(short, Decimal(each.left.points))
            part = each.by_points(int(taken))
        if taken:
            refund.append((each, part))
            short -= taken
    _require(posting, wanted, wanted - short)
    return refund


def _measured(posting: Posting, original: Original) -> Posting:
    """Goes by the amount where that earned the points, because a till rounds each part's points."""
    if posting.amount and original.amount and original.type == "accrual":
        return posting._replace(points=None)
    return posting


def _reversible(posting: Posting, original: Original | None) -> Original:
    if original is None:
        whose = "partner" if posting.partner else "host"
        raise Rejected(f"The transaction that it reverses is not one of the {whose}'s.")
    if original.member != posting.member:
        raise Rejected("The transaction that it reverses is another member's.")
    if original.type not in ("accrual", "redemption"):
        raise Rejected(f"A {original.type} cannot be reversed.")
    if original.status == "pending":
        raise Rejected("It comes before the transaction that it reverses.")
    if original.status == "rejected":
        raise Rejected("The transaction that it reverses was rejected.")
    return original


def _require(posting: Posting, wanted: Decimal | int, left: Decimal | int) -> None:
    if wanted > left:
        what = "an amount of {}" if posting.points is None else "{} points"
        raise Rejected(
            f"It is for {what.format(_plain(wanted))}, which is more than is left to refund: "
            f"{_plain(left)}."
        )


def _plain(number: Decimal | int) -> str:
    return f"{Decimal(number).normalize():,f}"
