from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise
from math import floor

from hypothesis import given
from hypothesis import strategies as st

from loyalty.rules.books import Books, Originals
from loyalty.rules.pool import Pool, Stock
from loyalty.rules.refunds import Original
from loyalty.rules.values import Posting
from loyalty.rules.wallet import Wallet

HOST, DAY = (1, None), date(2025, 1, 1)


class Member:
    """One member's books. Transactions are numbered as they are sent."""

    def __init__(self, rate=1, blocks=(40, 10**12)):
        self.rate, self.wallet, self.originals = Decimal(rate), Wallet(), Originals()
        self.pool = Pool([Stock(n, HOST, size, size) for n, size in enumerate(blocks, 1)])
        self.books = Books(self.pool, {1: 1}, {1: self.wallet}, self.originals)

    def send(self, type, points=None, amount=None, day=0, life=None, reverses=None):
        """Returns its id, or None if it is rejected."""
        id, day = len(self.originals.by_id) + 1, DAY + timedelta(day)
        if type == "accrual" and points is None:
            points = floor(amount * self.rate)
        own = Original(id, 1, type, points or 0, "pending", None, day, amount, self.rate)
        self.originals.by_id[id] = own
        if type == "accrual":
            self.originals.accruals[1].insert(0, own)
        if reverses in self.originals.by_id:
            self.originals.named[id] = self.originals.by_id[reverses]
        expires = None if life is None or type != "accrual" else DAY + timedelta(life)
        self.books.post([Posting(id, 1, type, points, None, day, expires, amount)])
        return None if id in self.books.rejected else id

    @property
    def lots(self):
        return +self.wallet.held


TYPES = st.sampled_from(["accrual", "accrual", "redemption", "reversal", "reversal", "return"])
LIVES = st.none() | st.integers(0, 8)
HISTORY = st.lists(
    st.tuples(
        TYPES, st.integers(0, 30), st.booleans(), st.integers(0, 6), LIVES, st.integers(1, 9)
    ),
    max_size=30,
)


def live(member, history):
    for type, points, is_whole, day, life, reverses in history:
        if type == "reversal" and is_whole:
            points = None
        member.send(type, points, day=day, life=life, reverses=reverses)


@given(HISTORY)
def test_no_history_makes_points_or_loses_them(history):
    member = Member(blocks=(40, 90))
    live(member, history)
    books, held, awarded, posted = member.books, Counter(), Counter(), Counter()
    for line in books.lines:
        held[line.expires] += line.points
        awarded[line.block] += line.points
        posted[line.transaction] += line.points
        assert held[line.expires] >= 0
    for block in member.pool.blocks.values():
        assert 0 <= block.remaining == block.points - awarded[block.id] <= block.points
    standing = 0
    for id, each in member.originals.by_id.items():
        if id in books.rejected:
            assert id not in posted and not each.rest
        elif id in books.refunded:
            assert abs(posted[id]) == books.refunded[id]
        else:
            sign = 1 if each.type == "accrual" else -1
            assert posted[id] == sign * each.points and 0 <= each.left.points <= each.points
            standing += sign * each.left.points
    assert held.total() == standing


@given(
    rate=st.sampled_from(["1", "2", "0.1", "0.333333", "1.5", "100"]),
    cuts=st.lists(st.integers(0, 50_000), min_size=2, max_size=8, unique=True),
    type=st.sampled_from(["reversal", "return"]),
)
def test_part_refunds_leave_what_the_rest_earns_and_add_up_to_the_whole(rate, cuts, type):
    amounts = [Decimal(cents) / 100 for cents in sorted({0, *cuts}, reverse=True)]
    member = Member(rate)
    sale = member.send("accrual", amount=amounts[0])
    for before, after in pairwise(amounts):
        assert not member.send(type, amount=before + Decimal("0.01"), reverses=sale)
        assert member.send(type, amount=before - after, reverses=sale)
        assert member.lots.total() == floor(after * Decimal(rate))
    assert all(block.remaining == block.points for block in member.pool.blocks.values())


@given(
    earlier=HISTORY,
    spent=st.lists(st.integers(1, 20), min_size=1, max_size=4),
    unspent=st.integers(0, 10),
    life=st.none() | st.integers(20, 24),
    others=st.lists(st.tuples(st.integers(1, 40), st.none() | st.integers(20, 24)), max_size=4),
    data=st.data(),
)
def test_reversing_an_accrual_and_what_spent_only_it_leaves_the_other_points_as_they_were(
    earlier, spent, unspent, life, others, data
):
    member = Member()
    live(member, earlier)
    if rest := member.wallet.spendable(DAY + timedelta(10)).total():
        member.send("redemption", rest, day=10)
    expected = member.lots
    accrual = member.send("accrual", sum(spent) + unspent, day=10, life=life)
    redemptions = [member.send("redemption", points, day=11) for points in spent]
    for points, own_life in others:
        member.send("accrual", points, day=12, life=own_life)
        expected[own_life and DAY + timedelta(own_life)] += points

    waiting = data.draw(st.permutations([accrual, *redemptions]))
    while waiting:
        original = waiting.pop(0)
        part = data.draw(st.none() | st.integers(1, member.originals.by_id[original].left.points))
        member.send("reversal", part, day=13, reverses=original)
        if member.originals.by_id[original].left.points:
            waiting.append(original)
    assert member.lots == expected


def test_a_loan_is_repaid_through_a_lender_that_was_refunded_too():
    member = Member()
    first = member.send("accrual", 100, life=10)
    spent = member.send("redemption", 100)
    second = member.send("accrual", 100, life=20)
    member.send("accrual", 100, life=30)
    for original in (first, second, spent):
        assert member.send("reversal", reverses=original)
    assert member.lots == {DAY + timedelta(30): 100}


def test_a_later_redemption_does_not_repay_a_loan():
    member = Member()
    refunded = member.send("accrual", 100)
    member.send("redemption", 100)
    member.send("accrual", 100, life=5)
    member.send("reversal", reverses=refunded)
    member.send("accrual", 500, day=50)
    member.send("reversal", day=51, reverses=member.send("redemption", 100, day=51))
    assert member.lots == {None: 500}


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 30), st.integers(0, 9)), max_size=20))
def test_in_whatever_order_they_arrive_a_redemption_spends_just_what_was_there(history):
    member, accepted = Member(), []
    for earns, points, day in history:
        change = (day, points if earns else -points)
        balances = (sum(n for d, n in [*accepted, change] if d <= end) for end in range(10))
        is_accepted = bool(member.send("accrual" if earns else "redemption", points, day=day))
        assert is_accepted == (min(balances) >= 0)
        if is_accepted:
            accepted.append(change)
