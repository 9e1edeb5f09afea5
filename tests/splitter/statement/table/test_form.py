from django.urls import reverse
from playwright.sync_api import expect

from splitter.engine import component
from splitter.engine.models import Job
from splitter.engine.start import run_job
from tests.console.site.test_accessibility import faults
from tests.splitter.statement.table.support import EMPTY, add_orders, contents, request
from tests.support.work import SHARED, add_server, apply, needs_shared, work


def finish(page, button):
    page.get_by_role("button", name=button).click()
    expect(page.locator("#state")).to_have_text("Succeeded", timeout=30_000)


def test_picking_rehearsing_running_and_undoing_in_the_browser(shop, cluster, page):
    cluster.start(a=1)
    add_orders(shop)
    before = contents(shop)
    page.goto("/distribute/")
    page.get_by_role("link", name="Table job").click()
    expect(page.get_by_label("Lock time-out")).to_be_hidden()
    page.get_by_label("Table", exact=True).select_option("orders")
    expect(page.get_by_text("30 rows match")).to_be_visible()
    page.get_by_label("Where").fill("idd < 9")
    expect(page.get_by_text('column "idd" does not exist')).to_be_visible()
    page.get_by_label("Where").fill("id < 9")
    expect(page.get_by_text("8 rows match")).to_be_visible()
    page.get_by_label("Column", exact=True).select_option("region")
    page.get_by_label("Value", exact=True).fill("'<img src=x>'")
    page.get_by_role("button", name="Set another column").click()
    page.get_by_label("Column", exact=True).last.select_option("version")
    page.get_by_label("Value", exact=True).last.fill("version + 1")
    page.get_by_label("Days to undo").press("Enter")
    page.get_by_role("button", name="Rehearse").click()
    expect(page.locator("#sample tbody tr").first).to_contain_text(
        "NULL → <img src=x>", timeout=30_000
    )
    assert faults(page) == [] and contents(shop) == before
    for action in ("archive", "update"):
        page.get_by_label("Action").select_option(action)
    expect(page.locator("#sample")).to_have_count(0)
    finish(page, "Start")
    assert shop.sql("SELECT count(region), sum(version) FROM orders") == [(8, 8)]
    page.get_by_role("link", name="Undo", exact=True).click()
    finish(page, "Undo the run")
    assert contents(shop) == before

    page.goto("/distribute/?component=table")
    page.get_by_label("Where").fill("true")
    page.get_by_label("Table", exact=True).select_option("orders")
    expect(page.get_by_text("30 rows match")).to_be_visible()
    page.get_by_label("Action").select_option("archive")
    page.get_by_label("line refers to orders").check()
    page.get_by_label("remark refers to line").check()
    page.set_viewport_size({"width": 390, "height": 800})
    assert faults(page) == [] and page.evaluate("document.documentElement.scrollWidth") <= 390
    finish(page, "Start")
    assert (contents(shop), contents(shop, schema="archive")) == (EMPTY, before)


def test_a_saved_job_is_edited_without_a_change_also_where_the_console_lacks_the_source(
    shop, page, monkeypatch
):
    add_orders(shop)
    add_server("a")
    for job in ("update", "archive"):
        given = {**request(job).parameters, "table": "public.orders", "key": ["id"]}
        del given["undo_days"]
        saved = Job.objects.create(name=job, component="table", parameters=given)
        before = component.find("table").freeze(saved.request)
        page.goto(reverse("edit_job", args=[saved.pk]))
        page.get_by_role("button", name="Save the job").click()
        page.wait_for_url(f"**{saved.get_absolute_url()}")
        assert component.find("table").freeze(Job.objects.get(pk=saved.pk).request) == before
        monkeypatch.delenv("LOADSPLITTER_SOURCE_SHOP", raising=False)


def test_a_half_typed_condition_can_neither_write_nor_last(shop, administrator):
    def preview(where):
        typed = {"p-source": "shop", "p-table": "orders", "p-where": where}
        return administrator.post(reverse("table_matches"), typed).text

    add_orders(shop)
    shop.sql(
        "CREATE FUNCTION wipe() RETURNS bool LANGUAGE sql AS 'DELETE FROM remark RETURNING true'"
    )
    before = contents(shop)
    assert "read-only" in preview("wipe()")
    assert "single statement" in preview("true; COMMIT; DELETE FROM remark")
    assert "About" in preview("pg_sleep(30) IS NULL")
    assert contents(shop) == before


def test_a_column_that_is_set_twice_or_has_no_value_is_pointed_out(shop, administrator):
    add_orders(shop)
    typed = {"p-source": "shop", "p-table": "orders", "p-action": "update", "priority": "normal"}
    for columns, values, error in [
        (["region", "region"], ["'a'", "'b'"], "set twice"),
        (["region"], [" "], "Give region an SQL expression"),
        ([""], ["'a'"], "Choose the column"),
    ]:
        rows = {"p-set-column": columns, "p-set-value": values}
        assert error in administrator.post("/distribute/?component=table", typed | rows).text


@needs_shared
def test_the_example_applies_as_it_is(shop):
    shop.sql(
        """CREATE TABLE orders (id int PRIMARY KEY, country text DEFAULT 'de', region text,
               version int DEFAULT 0, status text DEFAULT 'done',
               created date DEFAULT '2001-01-01');
           CREATE TABLE order_line (order_id int PRIMARY KEY REFERENCES orders);
           INSERT INTO orders VALUES (1); INSERT INTO order_line VALUES (1)"""
    )
    apply((SHARED / "examples" / "table.toml").read_text())
    for job in Job.objects.order_by("-name"):
        work(run_job(job))
    assert shop.sql("SELECT region, version FROM archive.orders, archive.order_line") == [("DE", 1)]
