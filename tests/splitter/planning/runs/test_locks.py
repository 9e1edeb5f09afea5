from decimal import Decimal

import pytest
from django.urls import reverse

from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.runs import control
from splitter.planning.facts import loading
from splitter.planning.models import Cube, Lock, Sequence
from tests.splitter.planning.support import COPY, DOUBLE, define, facts, put, set_up, start
from tests.support.work import add_server, apply, chunk_by_chunk, work, work_once

pytestmark = pytest.mark.django_db


@pytest.fixture
def holder():
    """It writes version 2 and reads version 1, of accounts 1 to 5."""
    set_up("1,1,x,1 7,1,x,1", lock_relevant=["account", "version"])
    define((COPY, {"filter": {"version": 2, "account": "1..5", "month": "x"}}))
    return start()


@pytest.mark.parametrize(
    ("function", "written", "overlaps"),
    [
        (DOUBLE, {"version": 2}, True),
        (DOUBLE, {"version": 1, "account": "5..9"}, True),
        (DOUBLE, {"version": 2, "month": "y"}, True),
        (COPY | {"from": {"version": 2}, "to": {"version": 3}}, {"version": 3}, True),
        (COPY | {"to": {"version": 3}}, {"version": 3}, False),
        (DOUBLE, {"version": ["!1", "!2"]}, False),
        (DOUBLE, {"account": "6..9"}, False),
    ],
)
def test_only_an_overlapping_sequence_is_refused(holder, function, written, overlaps):
    define((function, {"filter": written}), name="Other")
    if overlaps:
        with pytest.raises(Refusal, match=rf"locked by run {holder.pk} \(the sequence Sequence\)"):
            start("Other")
        work(holder)
    assert work(start("Other")).state == "succeeded"


def test_only_an_overlapping_import_or_edit_is_refused(holder):
    def edit(account, **figures):
        cell = {"account": account, "version": "1", "month": "x"}
        loading.edit_fact(Cube.objects.get(), cell, figures)

    for attempt in [
        lambda: put("4,2,y,1"),
        lambda: put("9,1,x,1 1,1,x,5"),
        lambda: put("9,1,x,1", replace="version: 1"),
        lambda: edit("1", amount=Decimal(2)),
        lambda: edit("1"),
    ]:
        with pytest.raises(Refusal, match=f"locked by run {holder.pk}"):
            attempt()
    put("6,2,x,1 1,3,x,1")
    edit("7", amount=Decimal(2))
    assert facts() == "1,1,x,1.00 1,3,x,1.00 6,2,x,1.00 7,1,x,2.00"


def test_a_locked_cube_keeps_its_shape_and_its_master_data(holder, administrator):
    set_up(lock_relevant=["account", "version"])
    with pytest.raises(Refusal, match="cannot change while run"):
        set_up(lock_relevant=["month"])
    with pytest.raises(Refusal, match="No value can go"):
        apply('[[characteristics]]\nname = "version"\nvalues = ["1"]')
    page = administrator.get(f"/planning/cube/{Cube.objects.get().pk}/delete/")
    assert f"The lock of run {holder.pk}" in page.text


def test_a_pause_keeps_the_lock_and_a_cancel_releases_it(holder):
    control.pause(holder.pk)
    control.resume(holder.pk)
    control.pause(holder.pk)
    assert Lock.objects.count() == 1
    control.cancel(holder.pk)
    assert not Lock.objects.exists()


def test_a_package_cannot_commit_without_the_lock(holder):
    work_once(add_server("local"))
    Lock.objects.all().delete()
    run = work(holder)
    assert run.state == "failed" and "master lock was deleted" in run.error
    assert ",2," not in facts()


@pytest.mark.parametrize("action", ["retry", "resume"])
def test_deleting_a_lock_on_its_screen(holder, client_in, action):
    operator, address = client_in("Operator"), f"/locks/{Lock.objects.get().pk}/delete/"
    if action == "resume":
        control.pause(holder.pk)
    listing = operator.get("/planning/lock/").text
    assert "Writes Plan (account: 1..5, version: 2)" in listing and address in listing
    assert "Delete the lock" in operator.post(address).text and Lock.objects.exists()
    assert "is deleted" in operator.post(address, {"confirmed": ""}, follow=True).text
    assert "released already" in operator.post(address, {"confirmed": ""}, follow=True).text
    assert (
        operator.get(holder.get_absolute_url())
        .context["notes"][-1]
        .startswith("Its master lock was deleted by operator.")
    )

    define((COPY, {"filter": {"version": 2, "account": "1..5", "month": "x"}}), name="Other")
    other = start("Other")
    with pytest.raises(Refusal, match=f"locked by run {other.pk}"):
        control.act(action, holder.pk)
    work(other)
    with pytest.raises(Unconfirmed):
        control.act(action, holder.pk)
    control.act(action, holder.pk, confirmed=True)
    assert work(holder).state == "succeeded"


def test_a_lock_under_a_users_variant_is_theirs_to_delete(user_in, administrator):
    set_up()
    define((DOUBLE, {}))
    apply('[[variants]]\nname = "Mine"\nuser = "operator"')
    start(variant="Mine", user=user_in("Operator"))
    response = administrator.post(f"/locks/{Lock.objects.get().pk}/delete/", {"confirmed": ""})
    assert response.status_code == 403 and Lock.objects.exists()


def test_the_console_asks_before_a_sequence_repeats_its_saved_packages(holder, administrator):
    chunk_by_chunk(add_server("local"), 2)
    control.cancel(holder.pk)
    address = reverse("start_sequence", args=[Sequence.objects.get().pk])
    assert "is cancelled, with 1 package done" in administrator.post(address).text
    assert administrator.post(address, {"confirmed": ""}).status_code == 302
