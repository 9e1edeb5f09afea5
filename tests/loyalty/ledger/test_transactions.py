import pytest
from django.core.management import CommandError
from django.db import DatabaseError, transaction

from console.kit.models import Notification
from console.kit.refusal import Refusal
from loyalty.models import Entry, Member, Transaction
from splitter.engine.runs import control
from tests.loyalty.support import (
    balances,
    expire,
    process,
    receive,
    rejected,
    send,
    set_up,
    used,
)
from tests.support.work import assert_invariants, command, exported, work


@pytest.fixture(autouse=True)
def invariants_hold(db):
    yield
    assert_invariants()


@pytest.fixture(params=["", 50], ids=["unbatched", "batched"])
def size(request):
    return request.param


def test_an_accrual_spans_usable_blocks_by_sequence_then_end_date(size):
    set_up(
        {"points": 10, "sequence": 2},
        {"points": 10, "sequence": 2, "end_date": "2025-06-30"},
        {"points": 10, "sequence": 1},
        {"points": 10, "sequence": 0, "active": False},
        {"points": 10, "sequence": 0, "end_date": "2025-05-31"},
        {"points": 10, "sequence": 0, "start_date": "2025-06-02"},
        {"points": 10, "sequence": 0, "partner": "Hotel"},
        size=size,
    )
    process("1,ana,,23,2025-06-01", "1,ana,,4,2025-06-01,,,Hotel")
    assert {name: n for name, n in used().items() if n} == {"C": 10, "B": 10, "A": 3, "G": 4}


def test_too_few_points_rejects_whole_and_a_retry_follows_a_top_up(size):
    set_up(60, 40, size=size)
    run = process("1,ana,,70", "2,ana,,31", "3,ana,,5")
    assert (run.state, run.failed, balances()) == ("partial", 1, {"ana": 75})
    reason = "Too few points: it needs 31; the host's blocks have 30."
    assert rejected() == {"2": reason}
    assert exported("failures", run) == [{"id": "ana", "error": f"“2” was rejected. {reason}"}]
    assert process().total == 0

    control.retry(run.pk)
    assert work(run).state == "partial"
    set_up(60, 46, size=size)
    control.retry(run.pk)
    run = work(run)
    assert (run.state, balances(), used()) == ("succeeded", {"ana": 106}, {"A": 60, "B": 46})
    assert (run.counters()["processed"], run.counters()["rejected"]) == (3, 0)


def test_a_run_that_takes_over_retries_what_was_rejected():
    set_up(10)
    earlier = process("1,ana,,11")
    set_up(11)
    assert process(take_over=earlier.pk).state == "succeeded" and balances() == {"ana": 11}


def test_a_reversal_returns_points_to_their_blocks_once(size):
    set_up(60, 100, size=size)
    process("1,ana,,70", "2,ana,,5", "3,ana,reversal,,,1", "4,ana,reversal,,,1", "5,bob,,20")
    assert (used(), balances()) == ({"A": 20, "B": 5}, {"ana": 5, "bob": 20})
    assert "reversed already" in rejected()["4"]
    assert "reversed already" in send("6", type="reversal", reverses="1").reason


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("9,ana,reversal,,,nothing", "not one of the host's"),
        ("9,ana,reversal,,,1,,Hotel", "not one of the partner's"),
        ("9,bob,reversal,,,1", "another member's"),
        ("9,ana,reversal,,2024-01-01,1", "comes before"),
        ("9,ana,reversal,,,9", "cannot be reversed"),
        ("9,ana,reversal,,,3", "was rejected"),
        ("9,ana,reversal,51,,1", "51 points, which is more than is left to refund: 50"),
        ("9,ana,reversal,,,1", "it needs 50; the member has 20"),
        ("9,ana,redemption,21", "it needs 21; the member has 20"),
    ],
)
def test_what_is_rejected(line, reason):
    set_up(100)
    process("1,ana,,50,2025-01-01", "2,ana,redemption,30,2025-01-02", "3,ana,,99,2025-01-03", line)
    assert reason in rejected()["9"] and balances()["ana"] == 20


def test_redemption_spends_the_soonest_to_expire(size):
    set_up(1000, size=size)
    process(
        "1,ana,,50,2024-06-01",
        "2,ana,,100,2024-07-01,,2025-01-31",
        "3,ana,redemption,80,2024-12-01",
    )
    assert expire("2025-01-31").total == 0
    assert expire("2025-02-01").counters()["points_expired"] == 20
    assert (balances(), used()) == ({"ana": 50}, {"A": 150})
    assert expire("2025-03-01").total == 0


def test_points_past_their_day_cannot_be_spent_before_the_job_runs():
    set_up(1000, expiry_months=1)
    process(
        "1,ana,,100,2025-01-31", "2,ana,redemption,1,2025-02-28", "3,ana,redemption,1,2025-03-01"
    )
    assert list(rejected()) == ["3"]


def test_expiry_waits_for_a_transaction_from_before_it():
    set_up(1000)
    process("1,ana,,100,2024-07-01,,2025-01-31")
    receive("2,ana,redemption,80,2025-01-31")
    assert expire("2025-02-01").counters()["members_with_earlier_work_pending"] == 1
    assert process().state == "succeeded"
    assert expire("2025-02-01").counters()["points_expired"] == 20


def test_expiry_refuses_the_future():
    with pytest.raises(Refusal, match="in the future"):
        expire("2999-01-01")


def test_reversing_does_not_take_expired_points_twice_nor_lengthen_a_life():
    set_up(1000)
    process("1,ana,,100,2024-07-01,,2025-01-31", "2,ana,,50,2024-08-01")
    send("3", type="redemption", points=30, date="2024-12-01")
    expire("2025-02-01")
    send("4", type="reversal", reverses="3")
    assert balances() == {"ana": 80}
    expire("2025-02-01")
    assert balances() == {"ana": 50}
    send("5", type="reversal", reverses="1")
    assert (balances(), used()) == ({"ana": 50}, {"A": 50})


def test_date_order_holds_across_groups_and_for_real_time():
    set_up(1000)
    receive(
        "late,ana,redemption,26,2025-03-01",
        *(f"{day},ana,,1,2025-01-{day:02}" for day in range(25, 0, -1)),
    )
    assert send("now", type="redemption", points=25, date="2025-02-01").status == "processed"
    assert list(Transaction.objects.filter(status="pending").values_list("key")) == [("late",)]
    days = list(Entry.objects.order_by("pk").values_list("day", flat=True))
    assert days == sorted(days) and len(days) == 26


def test_a_day_is_the_installations(settings):
    settings.TIME_ZONE = "America/New_York"
    set_up({"points": 100, "start_date": "2025-01-01", "end_date": "2025-01-31"})
    process("1,ana,,1,2025-01-01", "2,ana,,1,2025-02-01T03:00Z", "3,ana,,1,2025-02-01T05:00Z")
    assert list(rejected()) == ["3"]


def test_a_low_block_notifies_once_until_it_is_topped_up(size):
    def warnings():
        return [each.body for each in Notification.objects.filter(subject__contains="is low")]

    set_up(100, size=size)
    process("1,ana,,90")
    assert warnings() == []
    process("2,ana,,1")
    process("3,ana,,1")
    assert warnings() == ["9 of its 100 points are left."]
    set_up(200)
    send("4", points=100)
    assert len(warnings()) == 2


def test_a_member_whom_the_database_refuses_fails_alone():
    set_up(100, size=50)
    receive("1,ana,,1", "2,bob,,1", "3,cy,,1")
    Member.objects.filter(key="bob").update(balance=2**63 - 1)
    run = process()
    assert (run.state, run.done, used()) == ("partial", 2, {"A": 2})
    assert "out of range" in exported("failures", run)[0]["error"]
    Member.objects.filter(key="bob").update(balance=0)


@pytest.mark.parametrize("change", [lambda rows: rows.update(points=2), lambda rows: rows.delete()])
def test_the_ledger_is_append_only(change):
    set_up(100)
    send("1", points=1)
    with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
        change(Entry.objects.all())


def test_verify_finds_a_reversal_that_is_missing_from_the_ledger():
    set_up(100)
    process("1,ana,,10")
    receive("2,ana,reversal,,,1")
    with pytest.raises(CommandError, match="1 of"), transaction.atomic():
        Transaction.objects.update(status="processed")
        command("verify")
