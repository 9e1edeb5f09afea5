"""A member's points. Those that have the same last day are one *lot*."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from loyalty.rules.values import Expiry, Rejected

Lots = Counter[Expiry]


class Debt(NamedTuple):
    """A refund took points from the lending lot, because those of its own lot had been spent."""

    position: int
    borrower: Expiry
    lender: Expiry


@dataclass
class Wallet:
    held: Lots = field(default_factory=Counter)
    expired: Lots = field(default_factory=Counter)
    changes: dict[Expiry, Counter[date]] = field(default_factory=lambda: defaultdict(Counter))
    """What each lot gained or lost on each day."""
    loans: Counter[Debt] = field(default_factory=Counter)
    position: int = 0
    """How many entries the member's ledger has. It tells what was posted before what."""

    def add(self, points: int, day: date, expires: Expiry, by_expiry: bool, entries: int) -> None:
        self.position += entries
        self.held[expires] += points
        self.changes[expires][day] += points
        if by_expiry:
            self.expired[expires] -= points

    def valid(self, day: date) -> Lots:
        """Gives the lots, soonest to expire first.

        Those past their last day are left out, even before the job removes them.
        """
        lots = (lot for lot, points in self.held.items() if points and _last_day(lot) >= day)
        return Counter({lot: self.held[lot] for lot in sorted(lots, key=_last_day)})

    def spendable(self, day: date) -> Lots:
        return +Counter({lot: self._least_since(day, lot) for lot in self.valid(day)})

    def spend(self, points: int, day: date) -> Lots:
        """Chooses the lots that pay for a redemption."""
        available = self.spendable(day)
        self._require(points, available.total(), day)
        return take(available, points)

    def take_back(self, earned: Lots, day: date) -> Lots:
        """Chooses the lots that pay for a refund of accruals, and notes what they borrow.

        Each lot pays for itself as far as it can, also with points that have expired, or the
        member would lose those twice. The others pay for what has been spent, also those
        that were earned after its day, or a rejected refund could never be retried.
        """
        paid = earned & (self.held + self.expired)
        others = self.valid(day) - paid
        self._require(earned.total(), paid.total() + others.total(), day)
        for borrower, spent in (earned - paid).items():
            for lender, points in take(others, spent).items():
                self.loans[Debt(self.position, borrower, lender)] += points
                paid[lender] += points
        return paid

    def give_back(self, lot: Expiry, points: int, spent_at: int) -> Lots:
        """Chooses the lots that get back points that were spent at that position in the ledger.

        They first repay what their lot has had to borrow since, for lack of them.
        """
        received: Lots = Counter()
        debts = [each for each in self.loans if each.borrower == lot and each.position > spent_at]
        debts.sort(key=lambda debt: (debt.position, _last_day(debt.lender)))
        for debt in reversed(debts):
            if repaid := min(points, self.loans[debt]):
                self.loans[debt] -= repaid
                points -= repaid
                # The lender's own accrual may have been refunded since.
                received += self.give_back(debt.lender, repaid, debt.position)
        return received + Counter({lot: points})

    def _least_since(self, day: date, lot: Expiry) -> int:
        """Finds the least that a lot has held from the end of a day until now.

        A transaction that arrives late can spend neither what was earned after its day, nor what
        a later one has spent.
        """
        least = held = self.held[lot]
        later = [change for change in self.changes[lot].items() if change[0] > day]
        for _, points in sorted(later, reverse=True):
            held -= points
            least = min(least, held)
        return least

    def _require(self, needed: int, available: int, day: date) -> None:
        if available >= needed:
            return
        has = f"has {available:,} that are valid on {day}" if self.held else "has never had any"
        raise Rejected(f"Too few points: it needs {needed:,}; the member {has}.")


def take(lots: Lots, points: int) -> Lots:
    """Removes points from the lots, in their order, and returns what it took from each."""
    taken: Lots = Counter()
    for lot, held in lots.items():
        if part := min(points, held):
            taken[lot] = part
            lots[lot] -= part
            points -= part
    return taken


def _last_day(lot: Expiry) -> date:
    return lot or date.max
