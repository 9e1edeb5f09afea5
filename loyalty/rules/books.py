"""What each transaction does to a member's points, as ledger entries."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date

from loyalty.rules import refunds
from loyalty.rules.pool import Pool
from loyalty.rules.refunds import Original, Refund
from loyalty.rules.values import Expiry, Line, Posting, Rejected
from loyalty.rules.wallet import Lots, Wallet, take


@dataclass
class Originals:
    """The transactions that a group's reversals and returns may undo. Each is one object."""

    by_id: dict[int, Original] = field(default_factory=dict)
    named: dict[int, Original] = field(default_factory=dict)
    """By the reversal that names it."""
    accruals: dict[int, list[Original]] = field(default_factory=lambda: defaultdict(list))
    """Of each member who has a return, the latest first."""


class Books:
    """`wallets` must hold each member who has anything but accruals."""

    def __init__(
        self,
        pool: Pool,
        programs: Mapping[int, int],
        wallets: Mapping[int, Wallet],
        originals: Originals,
    ) -> None:
        self.pool, self.programs, self.wallets, self.originals = pool, programs, wallets, originals
        self.lines: list[Line] = []
        self.processed: list[int] = []
        self.rejected: dict[int, str] = {}
        self.refunded: dict[int, int] = {}
        """The points that each reversal and return came to."""
        self.undone: dict[int, Original] = {}

    def post(self, postings: Iterable[Posting]) -> None:
        rules = {
            "accrual": self._accrue,
            "redemption": self._redeem,
            "reversal": self._reverse,
            "return": self._return,
        }
        originals = self.originals.by_id
        for posting in postings:
            try:
                lines, status = rules[posting.type](posting), "processed"
                self.processed.append(posting.id)
            except Rejected as rejection:
                lines, status = [], "rejected"
                self.rejected[posting.id] = str(rejection)
            self.lines += lines
            if original := originals.get(posting.id):
                original.status, original.lines = status, lines
            if wallet := self.wallets.get(posting.member):
                if original:
                    original.position = wallet.position
                for line in lines:
                    wallet.add(line.points, line.day, line.expires, line.type == "expiry", 1)

    def _accrue(self, posting: Posting) -> list[Line]:
        key, member, kind, points, partner, day, expires, _, _ = posting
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
        lots = self.wallets[posting.member].spend(posting.points or 0, posting.day)
        return [_line(posting, -points, None, lot) for lot, points in lots.items()]

    def _reverse(self, posting: Posting) -> list[Line]:
        refund = refunds.of_reversal(posting, self.originals.named.get(posting.id))
        ((original, part),) = refund
        # Dated earlier, it would give points back on a day before they were earned.
        posting = posting._replace(day=max(posting.day, original.day))
        if original.type == "accrual":
            lines = self._take_back(posting, refund)
        else:
            lines = self._give_back(posting, original, part.points)
        self._note(posting, refund)
        return lines

    def _return(self, posting: Posting) -> list[Line]:
        refund = refunds.of_return(posting, self.originals.accruals[posting.member])
        lines = self._take_back(posting, refund)
        self._note(posting, refund)
        return lines

    def _give_back(self, posting: Posting, redemption: Original, points: int) -> list[Line]:
        wallet = self.wallets[posting.member]
        lots: Lots = Counter()
        for line, part in redemption.last_lines(points):
            lots += wallet.give_back(line.expires, part, redemption.position)
        return [_line(posting, part, None, lot) for lot, part in lots.items()]

    def _take_back(self, posting: Posting, refund: Refund) -> list[Line]:
        wallet = self.wallets[posting.member]
        awards = [each for accrual, part in refund for each in accrual.last_lines(part.points)]
        earned: Lots = Counter()
        for line, points in awards:
            earned[line.expires] += points
        paying = wallet.take_back(earned, posting.day)
        # Expired points that pay are put back first, so that no lot falls below nothing.
        lines = [
            _line(posting, points, None, lot)._replace(type="expiry")
            for lot, points in (paying - wallet.held).items()
        ]
        for line, points in awards:
            taken = take(paying, points)
            lines += [_line(posting, -part, line.block, lot) for lot, part in taken.items()]
        if awards:
            self.pool.give_back([(line.block or 0, points) for line, points in awards])
        return lines

    def _note(self, posting: Posting, refund: Refund) -> None:
        self.refunded[posting.id] = sum(part.points for _, part in refund)
        for original, part in refund:
            original.undo(part)
            self.undone[original.id] = original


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
