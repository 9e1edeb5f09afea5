"""What each transaction does to a member's points, as ledger entries."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from loyalty.rules.pool import Parts, Pool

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


class Line(NamedTuple):
    """A ledger entry."""

    member: int
    transaction: int | None
    type: str
    points: int
    block: int | None
    day: date
    expires: Expiry


@dataclass
class Wallet:
    """A member's points, by when they expire."""

    held: Counter[Expiry] = field(default_factory=Counter)
    expired: Counter[Expiry] = field(default_factory=Counter)

    def spendable(self, day: date) -> list[tuple[Expiry, int]]:
        """Lists the points that can be spent, soonest to expire first.

        Those past their day are left out, even before the job removes them.
        """
        lots = sorted(self.held.items(), key=lambda lot: lot[0] or date.max)
        return [(expires, points) for expires, points in lots if (expires or date.max) >= day]


@dataclass
class Original:
    """The transaction that a reversal names."""

    id: int
    member: int
    type: str
    points: int | None
    status: str
    is_reversed: bool = False
    lines: list[Line] = field(default_factory=list)


class Rejected(Exception):
    pass


class Books:
    """`wallets` must hold each member who spends or reverses. `originals` is by reversal."""

    def __init__(
        self,
        pool: Pool,
        programs: Mapping[int, int],
        wallets: Mapping[int, Wallet],
        originals: Mapping[int, Original],
    ) -> None:
        self.pool, self.programs, self.wallets, self.originals = pool, programs, wallets, originals
        self.lines: list[Line] = []
        self.processed: list[int] = []
        self.rejected: dict[int, str] = {}

    def post(self, postings: Iterable[Posting]) -> None:
        rules = {"accrual": self._accrue, "redemption": self._redeem, "reversal": self._reverse}
        named = {each.id: each for each in self.originals.values()}
        for posting in postings:
            try:
                lines, status = rules[posting.type](posting), "processed"
                self.processed.append(posting.id)
            except Rejected as rejection:
                lines, status = [], "rejected"
                self.rejected[posting.id] = str(rejection)
            self.lines += lines
            if original := named.get(posting.id):
                original.status, original.lines = status, lines
            if wallet := self.wallets.get(posting.member):
                for line in lines:
                    wallet.held[line.expires] += line.points
                    if line.type == "expiry":
                        wallet.expired[line.expires] -= line.points

    def _accrue(self, posting: Posting) -> list[Line]:
        key, member, kind, points, partner, day, expires = posting
        owner = self.programs[member], partner
        parts = self.pool.draw(owner, day, points or 0)
        if parts is not None:
            return [Line(member, key, kind, part, block, day, expires) for block, part in parts]
        whose = "partner" if partner else "host"
        if not (usable := self.pool.usable(owner, day)):
            raise Rejected(f"Too few points: the {whose} has no block that is usable on {day}.")
        left = sum(block.remaining for block in usable)
        raise Rejected(f"Too few points: it needs {points:,}; the {whose}'s blocks have {left:,}.")

    def _redeem(self, posting: Posting) -> list[Line]:
        lots = self.wallets[posting.member].spendable(posting.day)
        return list(_debit(posting, [(0, posting.points or 0)], lots))

    def _reverse(self, posting: Posting) -> list[Line]:
        original = _reversible(posting, self.originals.get(posting.id))
        if original.type == "accrual" and original.lines:
            lines = self._take_back(posting, original.lines)
        else:
            lines = [_line(posting, -each.points, None, each.expires) for each in original.lines]
        original.is_reversed = True
        return lines

    def _take_back(self, posting: Posting, awards: list[Line]) -> list[Line]:
        wallet, expires = self.wallets[posting.member], awards[0].expires
        parts = [(line.block or 0, line.points) for line in awards]
        # What has expired is restored first, or the member would lose those points twice.
        short = max(sum(points for _, points in parts) - wallet.held[expires], 0)
        restored = min(short, wallet.expired[expires])
        others = [lot for lot in wallet.spendable(posting.day) if lot[0] != expires]
        lines = list(_debit(posting, parts, [(expires, wallet.held[expires] + restored), *others]))
        self.pool.give_back(parts)
        if restored:
            lines.insert(0, _line(posting, restored, None, expires)._replace(type="expiry"))
        return lines


def _reversible(posting: Posting, original: Original | None) -> Original:
    if original is None:
        whose = "partner" if posting.partner else "host"
        raise Rejected(f"The transaction that it reverses is not one of the {whose}'s.")
    if original.member != posting.member:
        raise Rejected("The transaction that it reverses is another member's.")
    if original.type == "reversal":
        raise Rejected("A reversal cannot be reversed.")
    if original.status == "pending":
        raise Rejected("It comes before the transaction that it reverses.")
    if original.status == "rejected":
        raise Rejected("The transaction that it reverses was rejected.")
    if original.is_reversed:
        raise Rejected("The transaction that it reverses has been reversed already.")
    if posting.points not in (None, original.points):
        raise Rejected(f"A reversal is for the whole transaction: {original.points:,} points.")
    return original


def _debit(posting: Posting, parts: Parts, lots: list[tuple[Expiry, int]]) -> Iterator[Line]:
    """Takes the parts from the lots, in order. Block 0 stands for no block."""
    needed, held = sum(points for _, points in parts), sum(points for _, points in lots)
    if held < needed:
        raise Rejected(
            f"Too few points: it needs {needed:,}; the member has {held:,} "
            f"that are valid on {posting.day}."
        )
    left = dict(lots)
    for block, wanted in parts:
        for expires, points in left.items():
            if part := min(wanted, points):
                left[expires] -= part
                wanted -= part
                yield _line(posting, -part, block or None, expires)


def _line(posting: Posting, points: int, block: int | None, expires: Expiry) -> Line:
    return Line(posting.member, posting.id, posting.type, points, block, posting.day, expires)


def totals(lines: Iterable[Line]) -> tuple[dict[int, int], dict[int, date]]:
    """Gives each member's change of balance, and the soonest day on which new points expire."""
    changes: dict[int, int] = defaultdict(int)
    soonest: dict[int, date] = {}
    for member, _, _, points, _, _, expires in lines:
        changes[member] += points
        if expires and points > 0 and expires < soonest.get(member, date.max):
            soonest[member] = expires
    return changes, soonest
