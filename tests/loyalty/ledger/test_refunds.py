from datetime import date
from decimal import Decimal
from importlib import import_module

import pytest
from django.db import connection

from console.kit import sql
from console.kit.files.export import write_csv
from loyalty.ledger import realtime, store
from loyalty.models import Loan, Member, Transaction
from splitter.imports import kind_registry
from tests.loyalty.support import balances, expire, process, receive, rejected, send, set_up, used
from tests.support.work import assert_invariants, exported, load

KIND = "loyalty-transactions"
REFUNDS = """id,member,type,points,amount,date,reverses
1,a,accrual,,1000,2026-03-01,
2,a,reversal,,100,2026-03-02,1
3,a,reversal,,250,2026-03-03,1
4,a,reversal,,700,2026-03-04,1
5,b,,,80,2026-03-01,
6,b,,,-30,2026-03-02,
"""
TWO_REFUNDS = [
    "g1,ana,,100,2024-06-01",
    "g2,ana,redemption,100,2024-07-01",
    "g3,ana,,100,2025-05-01",
    "r1,ana,reversal,,2025-05-02,g1",
    "r2,ana,reversal,,2025-05-03,g2",
]


@pytest.fixture(autouse=True)
def invariants_hold(db):
    yield
    assert_invariants()


def lots(key="ana"):
    pk = Member.objects.get(key=key).pk
    return +store.wallets([pk])[pk].held


def upgrade():
    migration = import_module("loyalty.migrations.0004_earlier_refunds")
    for statement in migration.Migration.operations[0].sql:
        sql.execute(statement)
    migration.settle_loans(None, connection.schema_editor())


def process_as_the_first_release(*lines):
    """It knew no loans."""
    for line in lines:
        process(line)
        Loan.objects.all().delete()


@pytest.mark.parametrize("size", ["", 50])
def test_part_refunds_and_a_tills_return(size):
    set_up(700, 1000, size=size)
    load(KIND, REFUNDS)
    process()
    assert (balances(), used()) == ({"a": 650, "b": 50}, {"A": 700, "B": 0})
    reason = "It is for an amount of 700, which is more than is left to refund: 650."
    assert rejected() == {"4": reason}
    assert [(each["type"], each["points"]) for each in exported(KIND)][-1] == ("return", 30)
    assert load(KIND, REFUNDS).unchanged == 6
    assert load(KIND, b"".join(write_csv(kind_registry.find(KIND).export(None, {})))).unchanged == 6
    assert send("rest", "a", type="reversal", reverses="1").points == 650


def test_refunds_go_by_the_rate_at_which_the_points_were_earned():
    set_up(1000, points_per_unit=2)
    send("sale", amount=Decimal("59.90"))
    set_up(1000, points_per_unit=3)
    parts = [send(amount, amount=-Decimal(amount), reverses="sale") for amount in ("9.9", "0.2")]
    assert [(each.type, each.points) for each in parts] == [("reversal", 19), ("reversal", 1)]
    assert send("last", amount=Decimal("-49.8")).points == 99
    assert (balances(), used()) == ({"ana": 0}, {"A": 0})


def test_a_return_takes_from_the_latest_accruals_of_its_partner_up_to_its_day():
    set_up(1000, {"points": 1000, "partner": "Hotel"}, expiry_months=1200)
    process(
        *("1,ana,,50,2025-01-01", "2,ana,,20,2025-02-01", "3,ana,,7,2025-02-02,,,Hotel"),
        *("4,ana,,9,2025-04-01", "5,ana,,9999,2025-02-03"),
    )
    assert "more than is left to refund: 70" in send("6", points=-71, date="2025-03-01").reason
    assert send("7", points=-30, date="2025-03-01", expires="2030-01-01").status == "processed"
    assert lots() == {date(2125, 1, 1): 40, date(2125, 2, 2): 7, date(2125, 4, 1): 9}
    assert "reversed already" in send("8", type="reversal", reverses="2").reason
    assert "A return cannot be reversed" in send("9", type="reversal", reverses="7").reason
    assert used() == {"A": 49, "B": 7}


def test_part_of_a_redemption_comes_back_with_the_latest_last_day():
    set_up(1000)
    process("1,ana,,60,2025-01-01,,2125-01-01", "2,ana,,60,2025-01-01")
    send("3", type="redemption", points=100, amount=10)
    assert send("4", type="reversal", reverses="3", amount=5).points == 50
    assert lots() == {date(2125, 1, 1): 10, None: 60}


@pytest.mark.parametrize("together", [1, 4, 5])
def test_two_refunds_leave_the_valid_points(together):
    set_up(1000, expiry_months=12)
    for first in range(0, 5, together):
        process(*TWO_REFUNDS[first : first + together])
    expire("2025-07-01")
    assert (rejected(), lots(), Loan.objects.count()) == ({}, {date(2026, 5, 1): 100}, 0)


def test_a_redemption_spends_no_points_that_were_earned_after_its_day():
    set_up(1000)
    send("1", points=100, date="2025-01-01")
    assert "has 0 that are" in send("2", type="redemption", points=1, date="2020-01-01").reason
    send("3", type="redemption", points=100, date="2025-01-01")
    send("4", type="reversal", reverses="3", date="2019-01-01")
    assert send("5", type="redemption", points=1, date="2020-01-01").status == "rejected"
    assert balances() == {"ana": 100}


def test_what_the_first_release_stored_can_be_refunded():
    set_up(1000, expiry_months=12)
    process(*TWO_REFUNDS[:4])
    send("sale", "bob", amount=Decimal("10.5"))
    receive("part,bob,reversal,0.6,sale", columns="id,member,type,amount,reverses")
    Loan.objects.all().delete()
    Transaction.objects.update(rate=None, points_left=None, amount_left=None)
    Transaction.objects.filter(key="part").update(points=0)
    upgrade()
    process(TWO_REFUNDS[4], "again,ana,reversal,,,g1")
    assert (list(rejected()), lots()) == (["again"], {date(2026, 5, 1): 100})
    assert balances()["bob"] == 9


def test_the_upgrade_repairs_two_refunds_of_the_first_release():
    set_up(1000, expiry_months=12)
    process(*TWO_REFUNDS[:3])
    process_as_the_first_release(*TWO_REFUNDS[3:])
    upgrade()
    expire("2025-07-01")
    assert (lots(), Loan.objects.count()) == ({date(2026, 5, 1): 100}, 0)


def test_the_upgrade_shares_what_was_given_back_among_the_lenders():
    set_up(1000, expiry_months=12)
    process(
        *("g1,ana,,100,2024-06-01", "s1,ana,redemption,50,2024-07-01"),
        *("s2,ana,redemption,50,2024-07-02", "g2,ana,,50,2025-05-01", "g3,ana,,50,2025-05-02"),
    )
    process_as_the_first_release("r1,ana,reversal,,2025-05-03,g1", "r2,ana,reversal,,2025-05-04,s1")
    upgrade()
    process("r3,ana,reversal,,2025-05-05,s2")
    assert lots() == {date(2026, 5, 1): 50, date(2026, 5, 2): 50}


def test_the_upgrade_enrols_no_id_that_only_a_rejected_redemption_named():
    set_up(1000)
    load("loyalty-members", "id,name\nidle,\nnamed,Ana")
    process("1,typo,redemption,5", "2,named,redemption,5", "3,earner,,5")
    Member.objects.update(registered=False)
    upgrade()
    assert [each["id"] for each in exported("loyalty-members")] == ["earner", "idle", "named"]


def test_a_rejected_refund_can_be_retried_once_the_member_has_earned_more():
    set_up(1000, expiry_months=12)
    process(
        *("g1,ana,,100,2025-03-01", "s,ana,redemption,100,2025-03-02"),
        *("r,ana,reversal,,2025-03-03,g1", "g2,ana,,500,2025-03-04"),
    )
    assert list(rejected()) == ["r"]
    assert realtime.retry(Transaction.objects.get(key="r")).status == "processed"
    assert lots() == {date(2026, 3, 4): 400}


@pytest.mark.parametrize("reverses", ["", "1"])
@pytest.mark.parametrize("parts", [("-9,-9.95", "-49,-49.95"), ("-1,-0.95", ",-58.95")])
def test_a_tills_rounded_points_neither_make_a_point_nor_refuse_the_rest(parts, reverses):
    set_up(1000)
    refunds = [f"r{n},ana,{part},{reverses}" for n, part in enumerate(parts)]
    text = "\n".join(["id,member,points,amount,reverses", "1,ana,59,59.90,", *refunds])
    load(KIND, text)
    process()
    assert (balances(), rejected()) == ({"ana": 0}, {})
    assert load(KIND, text).unchanged == 3


def test_a_return_that_arrives_late_takes_from_no_later_purchase():
    set_up(1000)
    process("1,ana,,80,2025-03-01T09:00", "2,ana,,50,2025-03-01T15:00")
    process("3,ana,,-30,2025-03-01T10:00", "4,ana,reversal,50,2025-03-02,2")
    assert (balances(), rejected()) == ({"ana": 50}, {})
    assert send("only a day", points=-50, date="2025-03-01").status == "processed"
