from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from console.kit.config import config_file
from console.kit.models import Token
from loyalty import demo
from loyalty.models import Member, PointBlock, Transaction
from loyalty.preferences import batching
from loyalty.rules.batching import Batching
from splitter.engine.models import Run
from tests.loyalty.support import balances, process, receive, rejected, send, set_up, used
from tests.support.work import assert_invariants, command, work

pytestmark = pytest.mark.django_db

MARKUP = "=<img src=x onerror=alert(1)>"
LISTS = ["program", "partner", "pointblock", "member", "transaction", "entry"]


def test_every_screen_keeps_text_as_text_in_a_fixed_number_of_queries(administrator):
    def fill(numbers):
        for name in (f"{MARKUP}{n}" for n in numbers):
            block = {"name": name, "program": name, "partner": name, "points": 10}
            named = {"loyalty_programs": [{"name": name}], "loyalty_partners": [{"name": name}]}
            config_file.apply({**named, "point_blocks": [block]})
            send(name, name, points=10, partner=name, program=name)
            send(f"{name}!", name, type="reversal", reverses=name)

    def queries(address):
        with CaptureQueriesContext(connection) as captured:
            response = administrator.get(address, follow=True)
        assert response.status_code == 200 and b"<img src=x" not in response.getvalue(), address
        return len(captured)

    fill([0])
    pages = [f"/loyalty/{name}/" for name in [*LISTS, "reconciliation", "batching"]]
    pages += ["/", "/loyalty/transactions/new/", "/loyalty/transactions/rejected/"]
    pages += [Member.objects.get().get_absolute_url(), PointBlock.objects.get().get_absolute_url()]
    few = [*map(queries, pages)]
    fill([1, 2])
    assert [*map(queries, pages)] == few
    for address in [*(f"/loyalty/{name}/export/" for name in LISTS), pages[6], pages[-2]]:
        text = administrator.get(f"{address}?format=csv").getvalue()
        assert b"'=<img" in text and b",=" not in text, address
    for name in LISTS:
        for place in range(1, 11):
            queries(f"/loyalty/{name}/?o={place}&q={MARKUP}0")


def test_the_form_pays_once_and_names_a_fault(client_in):
    set_up(100)
    operator, form = client_in("Operator"), {"id": "1", "member": "ana", "type": "accrual"}
    page = operator.post("/loyalty/transactions/new/", form)
    assert page.context["form"].errors == {"points": ["An accrual needs points or an amount."]}
    for _ in range(2):
        page = operator.post("/loyalty/transactions/new/", {**form, "amount": "9.9"}, follow=True)
    assert "received before" in page.text and balances() == {"ana": 9}


def test_retrying_and_discarding(client_in):
    set_up(10)
    run = process("1,ana,,10", "2,ana,,5", "3,bob,,5", "4,bob,,500")
    operator, listing = client_in("Operator"), "/loyalty/transaction/"
    assert operator.get(f"{listing}?step__run={run.pk}").context["cl"].result_count == 4
    set_up(20)
    second = Transaction.objects.get(key="2").pk
    for _ in range(2):
        operator.post(f"/loyalty/transactions/{second}/retry/")
    assert balances() == {"ana": 15, "bob": 0}

    everything = {"_selected_action": second, "select_across": 1, "index": 0}
    operator.post(listing, {**everything, "action": "retry"})
    assert work(Run.objects.first()).state == "partial" and list(rejected()) == ["4"]

    discard = {**everything, "action": "discard", "confirmed": ""}
    operator.post(listing, discard)
    assert Transaction.objects.count() == 4
    client_in("Administrator").post(listing, discard)
    assert (Transaction.objects.count(), rejected(), used()) == (3, {}, {"A": 20})


def test_a_block_shows_its_run_out_and_outlives_a_deletion(administrator):
    set_up(1000)
    today, block = timezone.localdate(), PointBlock.objects.get()
    send("1", points=200, date=today - timedelta(9))
    assert administrator.get(block.get_absolute_url()).context["run_out"] == today + timedelta(40)
    page = administrator.post(f"/loyalty/pointblock/{block.pk}/delete/", {"post": "yes"})
    assert "entries of A" in page.text and PointBlock.objects.exists()


def test_the_dashboard_warns_once_an_owner_has_no_block_to_go_on_with(administrator):
    set_up(100, 100)
    send("1", points=100)
    assert "left to award" not in administrator.get("/").text
    send("2", points=95)
    assert "The host has 5 points left to award in Rewards." in administrator.get("/").text


def test_reconciliation_and_verify_find_a_difference(administrator):
    set_up(100)
    send("1", points=10)
    assert "Differs" not in administrator.get("/loyalty/reconciliation/").text
    PointBlock.objects.update(used=11)
    Member.objects.update(balance=9)
    assert administrator.get("/loyalty/reconciliation/").text.count("Differs") == 3
    with pytest.raises(CommandError, match="2 of"):
        command("verify")


def test_the_api(user_in):
    set_up(100)
    client = Client(
        headers={"Authorization": f"Bearer {Token.objects.issue(user_in('Operator'), 't')}"}
    )

    def post(**body):
        body = {"id": "a/1", "member": "ana", **body}
        response = client.post("/api/loyalty/transactions", body, "application/json")
        return response.status_code, response.json()

    status, first = post(points=60)
    assert (status, first["status"], first["balance"]) == (201, "processed", 60)
    assert post(points=60) == (200, first)
    assert client.get("/api/loyalty/transactions/a/1").json() == first
    for body, field in [({"points": 61}, "id"), ({"id": "\0"}, "id"), ({"id": " "}, "id")]:
        status, answer = post(**body)
        assert (status, answer["errors"][0]["field"]) == (422, field)
    assert post(id="2", amount="41.5", date="2025-01-01T10:00")[1]["status"] == "rejected"
    set_up(101)
    assert client.post("/api/loyalty/retries/2").json()["balance"] == 101
    assert client.post("/api/loyalty/retries/2?partner=Hotel").status_code == 404
    ana = {"id": "ana", "name": "", "program": "Rewards", "balance": 101}
    assert client.get("/api/loyalty/members/ana").json() == ana
    block = {"name": "A", "points": 101, "used": 101, "remaining": 0}
    assert client.get("/api/loyalty/blocks").json() == [block]


def test_the_command():
    set_up(100)
    receive("1,ana,,10")
    started = command("loyalty_engine", "--no-wait")
    assert work(Run.objects.get(pk=started["id"])).state == "succeeded"


def test_the_demo_leaves_something_to_retry_and_to_process():
    demo.load(["local", "b"])
    assert rejected() and not Run.objects.exists()
    assert process().counters()["processed"] > 0
    assert_invariants()


def test_a_top_up_and_a_retry_in_the_browser(page):
    set_up(10)
    process("1,ana,,8", "2,ana,,5")
    page.goto(PointBlock.objects.get().get_absolute_url())
    full, now = (bar.bounding_box()["height"] for bar in page.locator(".ls-chart span").all())
    assert round(full / now) == 5
    page.locator("#id_points").fill("13")
    page.locator("[name=_save]").click()
    page.get_by_role("link", name="Rejected").click()
    page.get_by_role("button", name="Retry").click()
    page.get_by_text("“2” is processed.").wait_for()
    assert used() == {"A": 13}


def test_the_calculator_follows_typing_and_applies_in_one_click(page):
    page.goto("/loyalty/batching/")
    page.get_by_label("LOYPointBlockBatchSize").fill("50")
    page.get_by_label("LOYPointBlockBatchPercent").fill("2")
    page.locator("tr", has_text="As typed").get_by_text("396").wait_for()
    page.get_by_label("Apply: Recommended").click()
    page.get_by_text("from the next run on").wait_for()
    assert batching() == Batching(1000, 2)
