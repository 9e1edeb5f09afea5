import csv
from collections import defaultdict
from decimal import Decimal

import pytest
import tomli_w
from django.db import transaction

from console.kit.config import config_file
from console.kit.files.export import write_csv
from console.kit.refusal import Refusal
from loyalty.models import Transaction
from splitter.engine.models import Job
from splitter.imports import kind_registry
from tests.loyalty.support import balances, process, receive, rejected, send, set_up
from tests.support.work import SHARED, apply, assert_invariants, exported, load, needs_shared

pytestmark = pytest.mark.django_db


def test_the_same_id_pays_once_within_its_partner():
    set_up(100, {"points": 100, "partner": "Hotel"})
    lines = ["1,ana,,10", "1,ana,,10", "1,ana,,7,,,,Hotel"]
    assert receive(*lines) == {"created": 2, "updated": 0, "unchanged": 0}
    assert send("1", points=10).status == "processed"
    process()
    assert receive(*lines) == {"created": 0, "updated": 0, "unchanged": 2}
    assert process().total == 0 and balances() == {"ana": 17}


def test_an_id_is_the_same_from_a_file_and_in_real_time_however_it_is_composed():
    set_up(100)
    process("Rene\u0301\xa01,Zoe\u0308,,10")
    send("Rene\u0301\xa01", "Zoe\u0308", points=10)
    assert balances() == {"Zo\xeb": 10}
    send("2", "Zoe\u0308", type="reversal", reverses="Rene\u0301\xa01")
    assert balances() == {"Zo\xeb": 0}


def test_a_file_that_repeats_an_id_with_other_content_is_refused():
    set_up(100)
    with pytest.raises(Refusal, match=r"Line 3.*“1” is on line 2 too, with other content"):
        receive("1,ana,10", "1,ana,11", columns="id,member,points")


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"id": "old", "points": 6}, "received before, with other content"),
        ({"id": "old", "points": 5, "member": "bob"}, "other content"),
        ({"id": "old", "points": 5, "date": "2020-01-01"}, "other content"),
        ({"id": "old", "amount": 5}, "other content"),
        ({}, "accrual needs points or an amount"),
        ({"points": 5, "amount": 7}, "give points or an amount"),
        ({"points": -5, "type": "redemption"}, "is negative"),
        ({"amount": -5, "type": "accrual"}, "is negative: for a return, leave the type empty"),
        ({"points": -5, "amount": 5}, "another sign"),
        ({"points": -(10**20)}, "is more than"),
        ({"amount": -(10**20)}, "too large"),
        ({"type": "return"}, "return needs points or an amount"),
        ({"points": 1.5}, "not a whole number"),
        ({"points": 10**20}, "is more than"),
        ({"amount": 10**20}, "too large"),
        ({"points": 5, "type": "gift"}, "“gift” is not accrual"),
        ({"points": 5, "partner": "Motel"}, "“Motel” is not a known partner"),
        ({"points": 5, "program": "{x}%s"}, "not a known program"),
        ({"amount": 5, "type": "redemption"}, "redemption needs points"),
        ({"type": "reversal"}, "reversal needs the id"),
        ({"points": 5, "reverses": "old"}, "only for a reversal"),
        ({"points": 5, "date": "2025-02-01", "expires": "2025-01-31"}, "before the transaction"),
        ({"points": 5, "expires": "2025-01-31"}, "before the transaction"),
        ({"points": 5, "date": "9999-12-31"}, "not from 1900"),
    ],
)
def test_a_file_and_real_time_refuse_the_same(values, problem):
    set_up(100)
    send("old", points=5)
    values = {"id": "new", "member": "ana", **values}
    with pytest.raises(Refusal, match=problem):
        send(**values)
    with pytest.raises(Refusal, match=f"Line 2.*{problem}"):
        receive(",".join(map(str, values.values())), columns=",".join(values))
    assert Transaction.objects.count() == 1


def test_an_amount_earns_at_the_rate_rounded_down_and_an_export_imports_unchanged():
    set_up(1000, points_per_unit=Decimal("100"), expiry_months=6)
    receive("1,ana,0.29", "2,ana,1.159", "3,bob,0.001", columns="id,member,amount")
    assert process().state == "succeeded" and balances() == {"ana": 29 + 115, "bob": 0}
    assert [each["amount"] for each in exported("loyalty-transactions")] == [
        "0.29",
        "1.159",
        "0.001",
    ]
    set_up(1000, points_per_unit=3)
    data = b"".join(write_csv(kind_registry.find("loyalty-transactions").export(None, {})))
    assert load("loyalty-transactions", data).unchanged == 3


def test_members_are_enrolled_named_and_kept_in_their_program():
    with pytest.raises(Refusal, match="no loyalty program yet"):
        load("loyalty-members", "id\nana")
    set_up(100)
    send("1", "007", points=5)
    counts = load("loyalty-members", "id,name\n007,Ana\nbob,Bob").counts
    assert counts == {"created": 1, "updated": 1, "unchanged": 0}
    assert load("loyalty-members", "id\n007").unchanged == 1
    ana = {"id": "007", "name": "Ana", "program": "Rewards", "balance": 5}
    assert exported("loyalty-members")[0] == ana

    apply('[[loyalty_programs]]\nname = "Miles"')
    assert send("2", "007", points=1).status == "processed"
    with pytest.raises(Refusal, match="There are several"):
        send("3", "cy", points=1)
    with pytest.raises(Refusal, match="not the program of this member"):
        load("loyalty-members", "id,program\nbob,Miles")
    with pytest.raises(Refusal, match=r"Line 3.*not the program of this member"):
        receive("8,dee,1,Miles", "9,dee,1,Rewards", columns="id,member,points,program")
    assert "has no block" in send("3", "cy", points=1, program="Miles").reason


@pytest.mark.parametrize(
    ("toml", "problem"),
    [
        ("[preferences]\nLOYPointBlockBatchSize = 0", "greater than or equal to 1"),
        ("[preferences]\nLOYPointBlockBatchPercent = 0", "above 0 and below 100"),
        ("[preferences]\nLOYPointBlockBatchPercent = 100", "above 0 and below 100"),
        ("[preferences]\nLOYEngineNumberOfRuns = 0", "-1 for continuous"),
        ('[[point_blocks]]\nname = "A"\npoints = 4', "already awarded 5"),
        ('[[point_blocks]]\nname = "A"\npartner = "Hotel"', "cannot change"),
        ('[[point_blocks]]\nname = "A"\nused = 0', "Unknown key “used”"),
        (
            '[[point_blocks]]\nname = "A"\nstart_date = 2025-02-01\nend_date = 2025-01-01',
            "before the start",
        ),
    ],
)
def test_wrong_configuration(toml, problem):
    set_up(100)
    send("1", points=5)
    with pytest.raises(Refusal, match=problem):
        apply(toml)


@pytest.mark.parametrize("name", ["Expire loyalty points", "Renamed", None])
def test_the_first_program_brings_the_expiry_job_and_a_dump_applies_the_same(
    name, django_capture_on_commit_callbacks
):
    with transaction.atomic():
        with django_capture_on_commit_callbacks(execute=True):
            set_up({"points": 9, "end_date": "2030-01-01"}, size=50, percent=2, points_per_unit=0.5)
        assert Job.objects.get(component="loyalty_expiry").next_at
        Job.objects.update(name=name) if name else Job.objects.get().delete()
        first = tomli_w.dumps(config_file.dump())
        transaction.set_rollback(True)
    with django_capture_on_commit_callbacks(execute=True):
        apply(first)
    assert tomli_w.dumps(config_file.dump()) == first
    assert set(apply(first).items()) >= {("created", 0), ("updated", 0)}


@needs_shared
def test_real_invoices():
    path = SHARED / "data" / "retail-invoices.csv"
    with path.open() as file:
        invoices = [each for each in csv.DictReader(file) if each["CustomerID"]]
    amounts = [Decimal(each["AmountGBP"]) for each in invoices]
    apply((SHARED / "examples" / "loyalty.toml").read_text())
    apply('[[point_blocks]]\nname = "Base"\npoints = 20_000_000')
    apply("[preferences]\nLOYPointBlockBatchSize = 1000")
    columns = {"id": "InvoiceNo", "member": "CustomerID", "amount": "AmountGBP"}
    columns["date"] = "InvoiceDate"
    outcome = load("loyalty-transactions", path.read_bytes(), map=columns, skip_bad_rows=True)
    assert outcome.created == len(amounts) and process().state == "partial"

    # Each return comes off the member's latest purchases, unless it is for more than they bought.
    purchases, too_large = defaultdict(list), set()
    for each in sorted(invoices, key=lambda each: each["InvoiceDate"]):
        own, amount = purchases[each["CustomerID"]], Decimal(each["AmountGBP"])
        if sum(own) + amount < 0:
            too_large.add(each["InvoiceNo"])
            continue
        while amount < 0:
            amount += own.pop()
        own.append(amount)
    assert set(rejected()) == too_large
    assert balances() == {member: sum(map(int, own)) for member, own in purchases.items()}
    assert_invariants()
