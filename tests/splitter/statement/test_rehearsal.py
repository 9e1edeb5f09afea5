from django.contrib.auth.models import Permission, User
from django.urls import reverse
from hypothesis import given
from hypothesis import strategies as st

from console.kit.models import Notification, Token
from splitter.engine.models import Job
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from splitter.engine.testing import run_component
from splitter.statement.rehearsal.forecast import good_chunk_size
from tests.splitter.sources.support import ADD_ONE, parameters
from tests.support.work import add_server, command, configure, work


def rehearse(**given):
    run = run_component("rehearsal", parameters=parameters(**given), chunk_size=20)
    return run.steps.get().context


def test_it_counts_tries_one_chunk_and_leaves_nothing(shop):
    shop.add_items(20_000)
    shop.sql("ANALYZE item")
    report = rehearse()
    assert (report["rows"], report["chunks"], report["rows_affected"]) == (20_000, 1000, 20)
    assert "item_pkey" in report["plan"] and "(id = ANY ('{…}'::bigint[]))" in report["plan"]
    assert not report["warnings"]
    assert report["estimated_seconds"] > 1000 * report["chunk_seconds"]
    assert shop.values() == {0: 20_000}
    assert shop.sql("SELECT to_regnamespace('loadsplitter_runs')") == [(None,)]


def test_it_warns_of_a_scan_in_each_chunk_and_of_failing_rows(shop):
    shop.add_items(100)
    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 7")
    scan, failing = rehearse(statement=ADD_ONE.replace("id =", "id + 0 ="))["warnings"]
    assert "5 chunks would read all of item" in scan and "The first is 7" in failing


def test_a_failed_rehearsal_alerts_nobody(shop):
    shop.add_items(10)
    add_server("a")
    wrong = parameters(select="SELECT id FROM missing")
    for name, alerts in {"rehearsal": 0, "statement": 1}.items():
        run = work(distribute_data(Request(name, parameters=wrong)))
        assert (run.state, Notification.objects.count()) == ("failed", alerts)


@given(keys=st.integers(1, 100_000), seconds=st.floats(1e-5, 1e3))
def test_the_suggested_size_takes_about_half_a_second(keys, seconds):
    size = good_chunk_size(keys, seconds)
    assert 1 <= size <= 100_000
    assert size in (1, 100_000) or 0.33 <= size * seconds / keys <= 0.53


def test_in_the_browser_and_on_the_command_line(shop, cluster, page):
    cluster.start(a=2)
    configure(a=2)
    shop.add_items(101)
    page.goto("/distribute/?component=statement")
    page.get_by_label("Data source").fill("shop")
    page.get_by_label("Selection", exact=True).fill("SELECT id FROM item")
    page.get_by_role("button", name="Rehearse").click()
    page.get_by_text("Statement: This field is required.").wait_for()
    page.get_by_label("Statement", exact=True).fill(f"{ADD_ONE} AND '<img src=x>' <> id::text")
    page.get_by_role("button", name="Rehearse").click()
    page.get_by_text("Estimated time").wait_for()
    assert "<img src=x>" in page.inner_text("#rehearsal pre") and shop.values() == {0: 101}
    page.get_by_role("button", name="Start").click()
    page.locator("#state", has_text="Succeeded").wait_for()

    Job.objects.create(name="Backfill", component="statement", parameters=parameters())
    report = command("rehearse", "Backfill")
    assert [task["planned"] for task in report["tasks"]] == [50, 51]
    assert shop.values() == {1: 101}


def test_an_operator_runs_a_saved_job_but_writes_no_sql(shop, client_in):
    shop.add_items(10)
    add_server("a")
    job = Job.objects.create(name="Backfill", component="statement", parameters=parameters())
    operator = client_in("Operator")
    user = User.objects.get(username="operator")
    user.user_permissions.set(Permission.objects.filter(codename__in=["add_job", "change_job"]))
    for url in (
        "/distribute/?component=statement",
        "/distribute/?component=rehearsal",
        f"/jobs/{job.pk}/edit/",
    ):
        assert operator.post(url).status_code == 403
    token = {"Authorization": f"Bearer {Token.objects.issue(user, 'test')}"}
    for name in ("statement", "rehearsal"):
        body = {"component": name, "parameters": parameters()}
        assert (
            operator.post("/api/runs", body, "application/json", headers=token).status_code == 403
        )
    operator.post(operator.post(reverse("act_on_job", args=[job.pk])).url)
    assert (work(job.runs.get()).state, shop.values()) == ("succeeded", {1: 10})
