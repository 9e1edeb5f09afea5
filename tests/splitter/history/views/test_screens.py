from datetime import date

import pytest
from auditlog.models import LogEntry
from django.test import Client

from console.kit.models import Token
from splitter.engine.models import Run
from splitter.history import coverage, demo, store
from splitter.history.models import IndexException, LiveOrder, SyncCriteria
from tests.splitter.history.support import archived, criteria, orders, states, synced
from tests.support.work import assert_invariants, work

pytestmark = pytest.mark.django_db
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def api(user_in):
    return Client(
        headers={"Authorization": f"Bearer {Token.objects.issue(user_in('Operator'), 'a')}"}
    )


def test_the_orders_are_filtered_by_their_state(administrator):
    orders()
    criteria()
    synced()
    archived((date.today() - date(2011, 1, 20)).days)
    orders("A-3,2011-01-31 23:30:00,west,no,Changed since")
    for state, expected in {"archived": "A-1 A-2", "history": "A-3 A-4", "staged": "A-5"}.items():
        listing = administrator.get(f"/history/order/?state__exact={state}").context["cl"]
        assert sorted(each.key for each in listing.result_list) == expected.split()


def test_coverage_counts_each_month_and_shows_the_gaps(lose_index, api, administrator):
    orders()
    criteria("East", "2010", "201101", colony_id="east")
    criteria("Later", "201103", "2011")
    synced("East")
    rows = api.get("/api/orders/coverage?enterprise=SHOP").json()
    names = ["month", "state", "orders", "drafts", "indexed", "staged", "pending"]
    assert [[row[name] for name in names] for row in rows[:5] + rows[-1:]] == [
        ["2010-12", "complete", 1, 0, 1, 1, 0],
        ["2011-01", "gap", 2, 0, 1, 1, 1],
        ["2011-02", "gap", 0, 0, 0, 0, 0],
        ["2011-03", "complete", 1, 1, 0, 0, 0],
        ["2011-04", "empty", 0, 0, 0, 0, 0],
        ["2011-12", "pending", 1, 0, 0, 0, 1],
    ]
    assert "No criteria take 1 order, in 2011-01" in administrator.get("/orders/coverage/").text
    assert len(administrator.get("/orders/coverage/?format=csv").getvalue().splitlines()) == 14
    lose_index()
    assert "The index lacks 2 orders" in administrator.get("/orders/coverage/?sort=-state").text
    administrator.post("/orders/rebuild/", {"enterprise": "SHOP"})
    work(Run.objects.first())
    assert "The index lacks" not in administrator.get("/orders/coverage/").text


def test_pages_say_so_when_the_search_server_is_down(double, administrator):
    orders()
    criteria()
    synced()
    double.status = 0
    for page in ["search/?text=a", "coverage/", "archive/?enterprise=SHOP&older_than=0"]:
        response = administrator.get(f"/orders/{page}")
        assert response.status_code == 200 and "cannot be reached" in response.text


def test_users_text_stays_text(administrator):
    orders(f"{MARKUP},2011-01-01,{MARKUP},{MARKUP}", header=f"id,order_date,colony,{MARKUP}")
    criteria(MARKUP, save_index_name="test")
    run, order = synced(MARKUP), LiveOrder.objects.get()
    store.list_exceptions({order.pk: MARKUP}, "test", run)
    pages = [
        "orders/search/?text=img",
        "orders/coverage/",
        f"orders/{order.pk}/",
        f"runs/{run.pk}/",
    ]
    pages += [f"history/{name}/" for name in ("order", "synccriteria", "indexexception")]
    for page in pages:
        text = administrator.get(f"/{page}").text
        assert "&lt;img src=x" in text and "<img src=x" not in text, page


def test_search_pages_and_exports(administrator):
    orders(*(f"{n},2011-01-01,,,Ann" for n in range(60)))
    criteria()
    synced()
    second = administrator.get("/orders/search/?text=ann&page=2")
    assert "60 orders" in second.text and len(second.context["table"].rows) == 10
    assert administrator.get("/orders/search/?text=ann&format=csv").getvalue().count(b"Ann") == 60


def test_archiving_previews_and_starts_once(client_in):
    operator, asked = client_in("Operator"), {"enterprise": "SHOP", "older_than": 30}
    orders()
    criteria()
    assert "Nothing can be archived yet" in operator.get("/orders/archive/", asked).text
    trigger = f"/sync-criteria/{SyncCriteria.objects.get().pk}/trigger/"
    assert operator.get(trigger).status_code == 405
    operator.post(trigger)
    work(Run.objects.get())
    assert "Archive 4 orders" in operator.get("/orders/archive/", asked).text
    for _ in range(2):
        operator.post("/orders/archive/", {**asked, "token": "abc"})
    assert work(Run.objects.get(component_name="archive_orders")).done == 4
    assert states()["A-1"] == "archived"


def test_an_operator_waives_and_reopens_an_exception(client_in):
    orders()
    criteria(first="2011")
    store.list_exceptions({LiveOrder.objects.get(key="A-1").pk: "Odd."}, "test", synced())
    operator, exception = client_in("Operator"), IndexException.objects.get()
    assert "1 history order could not be indexed" in operator.get("/").text
    chosen = {"action": "waive", "_selected_action": exception.pk}
    client_in("Viewer").post("/history/indexexception/", chosen)
    assert coverage.grid("SHOP")[0].failed == 1
    for _ in range(2):
        operator.post("/history/indexexception/", chosen)
    assert LogEntry.objects.get(changes_text="Waive").actor.username == "operator"
    assert archived().done == 3
    operator.post(f"/orders/exceptions/{exception.pk}/", {"action": "reopen"})
    assert not IndexException.objects.get().waived


def test_the_api_triggers_searches_and_previews(api):
    orders()
    criteria()
    started = api.post("/api/sync-criteria/All/runs")
    assert (started.status_code, work(Run(started.json()["id"])).done) == (201, 4)
    hits = api.get("/api/orders", {"text": "müller", "until": "2011-01-01"}).json()
    assert [each["document"] for each in hits["results"]] == [{"Customer Name": "Bo Müller"}]
    assert api.get("/api/orders/archive-preview?enterprise=SHOP&older_than=1").json()["count"] == 4
    assert api.get("/api/orders/archive-preview?enterprise=SHOP&older_than=-1").status_code == 422


def test_the_demo_syncs_a_year_and_leaves_a_gap():
    demo.load(["local"])
    assert work(Run.objects.get()).state == "succeeded"
    months = [row.state for row in coverage.grid("SAMPLE")]
    assert months == ["complete"] * 12 + ["gap"] * 6 + ["pending"] * 18
    assert_invariants()


def test_the_form_says_what_its_values_mean(page):
    orders()
    page.goto("/history/synccriteria/add/")
    page.get_by_text("500,000 records a round, in 10 queries").wait_for()
    typed = {"name": "New", "enterprise_code": "SHOP", "save_index_name": "test"}
    for name, value in (typed | {"sync_from_year": "2011", "sync_to_year": "2011"}).items():
        page.fill(f"#id_{name}", value)
    page.get_by_text("3 orders are pending").wait_for()
    page.fill("#id_batch_size", "300")
    page.get_by_text("Nearest: 49,800 or 50,100").wait_for()
    page.fill("#id_batch_size", "250")
    page.click("[name=_save]")
    page.get_by_role("button", name="Trigger").click()
    page.wait_for_url("**/runs/*/")
    assert Run.objects.get().frozen["sizes"]["batch"] == 250
