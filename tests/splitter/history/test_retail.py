"""Public invoices with known answers."""

import pytest

from console.kit import sql
from splitter.engine.models import Attempt
from splitter.engine.runs.summary import find_run
from splitter.history.models import Order, Staged
from tests.splitter.history.support import criteria, found, synced, trigger
from tests.support.cluster import eventually, wait_for
from tests.support.work import SHARED, apply, assert_invariants, command, load, needs_shared

pytestmark = needs_shared


def import_invoices():
    columns = {"id": "InvoiceNo", "order_date": "InvoiceDate", "colony": "Country"}
    file = (SHARED / "data" / "retail-invoices.csv").read_bytes()
    assert load("history-orders", file, map=columns, set={"enterprise": "SHOP"}).created == 25_900


def test_the_known_answers(db):
    import_invoices()
    criteria("January", "201101", "201101")
    assert synced("January").counters() == {"staged": 1476}
    criteria("January", "2010", "2010")
    assert synced("January").counters() == {"staged": 2025}
    apply((SHARED / "examples" / "history.toml").read_text())
    assert synced("Year 2011").counters() == {"staged": 23_875 - 1476}
    assert command("search_orders", "Germany")["count"] == 603
    for key in Order.objects.order_by("pk").values_list("key", flat=True)[::1000]:
        assert found(key) == [key]
    assert sql.fetch(
        """SELECT count(*) FROM history_order JOIN history_entry ON order_id = id
           WHERE words @@ plainto_tsquery('simple', key)"""
    ) == [(25_900,)]


@pytest.mark.parametrize("back_end", ["built in", "search server"])
def test_the_same_with_kills_and_an_outage(cluster, request, back_end):
    double = request.getfixturevalue("double") if back_end == "search server" else None
    import_invoices()
    a, _ = cluster.start(a=1, b=1)
    criteria(first="2011", batch_size=250, records_to_buffer=5000, num_batches_to_buffer=40)
    run = trigger()
    working = Attempt.objects.filter(server="a", ended_at=None, task__step__isnull=False)
    eventually(lambda: Staged.objects.exists() and working.exists(), every=0.005)
    a.kill()
    if double:
        double.status = 0
        eventually(lambda: run.tasks.filter(waiting__contains="cannot be reached").exists())
        assert Staged.objects.count() <= len(double.indexes["test-all"]) < 23_875
        double.status = None
    assert find_run(run.pk).done < 23_875
    run = wait_for(run)
    assert (run.state, run.done, run.counters()) == ("succeeded", 23_875, {"staged": 23_875})
    assert command("search_orders", "--enterprise", "SHOP")["count"] == 23_875
    assert_invariants()
