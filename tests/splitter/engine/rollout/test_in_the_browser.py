"""A purge is requested, approved, tried, held at its window's end, and finished in the next."""

from datetime import timedelta

import psutil
from django.utils import timezone
from playwright.sync_api import expect

from splitter.engine.models import Attempt, Run, Task
from splitter.engine.runs.summary import find_run
from tests.console.site.test_accessibility import faults
from tests.splitter.engine.rollout.support import save, window_from
from tests.support.cluster import eventually
from tests.support.work import assert_invariants

PATIENCE = 40_000
# The source lets the test say how far the run gets.
GATE = """
    CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
    CREATE TRIGGER gate AFTER DELETE ON item FOR EACH ROW WHEN (OLD.id = 500)
    EXECUTE FUNCTION gate()
"""
AT_THE_GATE = "SELECT application_name FROM pg_stat_activity WHERE wait_event = 'advisory'"


def log_in(page, name):
    tab = page.context.browser.new_page(base_url=page.url)
    tab.goto("/")
    tab.get_by_label("Username").fill(name)
    tab.locator("[name=password]").fill("a password for tests")
    tab.keyboard.press("Enter")
    tab.wait_for_selector("#dashboard")
    return tab


def test_a_purge_is_rolled_out(shop, cluster, page, user_in):
    def left():
        return shop.sql("SELECT count(*) FROM item")[0][0]

    def move_the_window(start, end):
        """Stands in for the passing of a day. A run reads its window when a task begins."""
        Run.objects.filter(pk=run.pk).update(
            window=dict.fromkeys(job.window, window_from(start, end)["mon-sun"])
        )

    cluster.start(a=1)
    shop.add_items(1200)
    purge = {
        "source": "shop",
        "table": "item",
        "action": "delete",
        "where": "id <= :last",
        "lock_timeout": 30,
    }
    job = save(
        "Purge",
        "table",
        parameters=purge,
        inputs={"last": "integer"},
        approval=True,
        pause_after="1%",
        window=window_from(-60, 60),
        time_zone="UTC",
        chunk_size=100,
    )
    user_in("Operator")
    operator = log_in(page, "operator")
    operator.goto(job.get_absolute_url())
    operator.get_by_role("button", name="Run now").click()
    operator.get_by_label("Last").fill("a thousand")
    operator.get_by_role("button", name="Count the rows").click()
    expect(operator.get_by_role("alert")).to_contain_text("is not a whole number")
    operator.get_by_label("Last").fill("1000")
    operator.get_by_role("button", name="Count the rows").click()
    expect(operator.locator("#rehearsal")).to_contain_text("1,000 rows", timeout=PATIENCE)
    operator.get_by_role("button", name="Rehearse").click()
    expect(operator.get_by_text("Estimated time")).to_be_visible(timeout=PATIENCE)
    assert faults(operator) == [] and operator.locator("#sample").count() == 0
    operator.get_by_role("button", name="Ask for approval").click()
    expect(operator.locator("#state")).to_have_text("Awaiting approval")
    expect(operator.get_by_role("button", name="Approve")).to_have_count(0)

    page.goto((run := job.runs.get()).get_absolute_url())
    for shown in ("id <= :last", "1000", "Estimated time"):
        expect(page.locator("#approval")).to_contain_text(shown, timeout=PATIENCE)
    assert left() == 1200
    page.get_by_role("button", name="Approve").click()
    expect(operator.locator("#state")).to_have_text("Paused", timeout=PATIENCE)
    assert left() == 1190

    shop.sql(GATE)
    with shop.connect() as gate:
        gate.execute("SELECT pg_advisory_xact_lock(1)")
        operator.get_by_role("button", name="Resume").click()
        ((name,),) = eventually(lambda: shop.sql(AT_THE_GATE))
        move_the_window(120, 180)
        psutil.Process(Attempt.objects.get(pk=name.split()[-1]).pid).kill()
    expect(operator.get_by_text("Outside its window")).to_be_visible(timeout=PATIENCE)
    held = Task.objects.filter(run=run, ready_at__gt=timezone.now() + timedelta(hours=1))
    eventually(held.exists)
    assert (left(), Attempt.objects.filter(ended_at=None).count()) == (800, 0)

    move_the_window(-60, 60)
    held.update(ready_at=timezone.now())
    expect(operator.locator("#state")).to_have_text("Succeeded", timeout=PATIENCE)
    assert (left(), find_run(run.pk).counters()) == (200, {"rows_affected": 1000})
    assert_invariants()
