from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from console.kit.models import Token
from console.kit.refusal import Refusal
from loyalty.ledger import realtime, rejections
from loyalty.models import Member, Program, Transaction
from splitter.engine.runs import control
from tests.loyalty.support import expire, process, send, set_up
from tests.support.work import assert_invariants, exported, load, work

pytestmark = pytest.mark.django_db


def members():
    return {each["id"]: each["balance"] for each in exported("loyalty-members")}


@pytest.fixture
def api(user_in):
    token = Token.objects.issue(user_in("Operator"), "test")
    return Client(headers={"Authorization": f"Bearer {token}"})


def test_the_balance_leaves_out_expired_points_before_the_job_has_run(administrator, api):
    set_up(1000)
    today = timezone.localdate()
    send("1", points=100, date="2020-01-01", expires=today - timedelta(1))
    send("2", points=7, expires=today)
    for _ in range(2):
        assert members() == {"ana": 7}
        assert api.get("/api/loyalty/members/ana").json()["balance"] == 7
        assert api.get("/api/loyalty/transactions/1").json()["balance"] == 7
        assert 'ls-count">7<' in administrator.get("/loyalty/member/").text
        assert 'id="balance">7<' in administrator.get(Member.objects.get().get_absolute_url()).text
        expire(today.isoformat())


def test_a_rejected_redemption_enrols_nobody(administrator, api):
    set_up(1000)
    assert "never had any" in send("1", "anna", type="redemption", points=5).reason
    process("2,bbo,,-5", "3,cy,redemption,5", "4,dee,redemption,5")
    assert members() == {} and api.get("/api/loyalty/members/anna").status_code == 404
    page = administrator.get(Member.objects.get(key="anna").get_absolute_url())
    assert "is not a member" in page.text
    send("5", "cy", points=1)
    assert load("loyalty-members", "id\ncy\ndee").counts["created"] == 1
    assert members() == {"cy": 1, "dee": 0}

    send("6", "mistyped", points=9999)
    assert rejections.discard(Transaction.objects.all()) == 5
    assert sorted(Member.objects.values_list("key", flat=True)) == ["cy", "dee"]
    assert_invariants()


@pytest.mark.parametrize("elsewhere", ["at once", "by another run", "discarded"])
def test_a_run_counts_as_rejected_only_what_still_is(elsewhere):
    set_up(10)
    run = process("1,ana,,11", "2,bob,,12")
    set_up(100)
    if elsewhere == "at once":
        for each in Transaction.objects.all():
            realtime.retry(each)
    elif elsewhere == "discarded":
        rejections.discard(Transaction.objects.all())
    else:
        rejections.reopen(Transaction.objects.all())
        process()
    control.retry(run.pk)
    run = work(run)
    assert (run.state, run.failed, run.counters()["rejected"]) == ("succeeded", 0, 0)


def test_a_run_does_not_succeed_over_what_was_retried_at_once_and_rejected_again():
    set_up(10)
    run = process("1,ana,,11")
    realtime.retry(Transaction.objects.get())
    control.retry(run.pk)
    run = work(run)
    assert (run.state, run.failed, run.counters()["rejected"]) == ("partial", 1, 1)


@pytest.mark.parametrize(
    "enrol",
    [
        lambda program: load("loyalty-members", f"id,program\nbob,{program}"),
        lambda program: load(
            "loyalty-transactions", f"id,member,points,program\n2,bob,1,{program}"
        ),
        lambda program: send("2", "bob", points=1, program=program),
    ],
    ids=["members", "transactions", "real time"],
)
def test_a_rejected_redemption_binds_nobody_to_a_program(enrol):
    set_up(1000)
    send("1", "bob", type="redemption", points=5)
    Program.objects.create(name="Gold")
    enrol("Gold")
    assert [each["program"] for each in exported("loyalty-members")] == ["Gold"]
    with pytest.raises(Refusal, match="is not the program of this member"):
        enrol("Rewards")
