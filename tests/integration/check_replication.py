"""A real subscriber, and a real failover. Part of `./run check-integration`."""

from console.site.stack import postgres
from splitter.engine.models import Event
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, notes
from tests.splitter.sources.support import add_one, second_cluster, start
from tests.support.cluster import eventually, wait_for
from tests.support.work import assert_invariants, configure, work


def test_a_subscriber_goes_on_receiving_throughout(db, services, monkeypatch):
    monkeypatch.setitem(postgres.SETTINGS, "wal_level", "logical")
    with second_cluster() as shop, second_cluster() as subscriber:
        monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", shop.url)
        shop.add_items(100), subscriber.add_items(0)
        shop.as_superuser("CREATE PUBLICATION feed FOR ALL TABLES; GRANT pg_read_all_stats TO shop")
        publisher = shop.url_of(postgres.NAME)
        subscriber.as_superuser(f"CREATE SUBSCRIPTION s CONNECTION '{publisher}' PUBLICATION feed")
        eventually(lambda: subscriber.values() == {0: 100})

        run = work(start())
        shop.sql("UPDATE item SET value = 5")
        eventually(lambda: subscriber.values() == {5: 100})

        _, first, then = run.error.splitlines()
        subscriber.as_superuser(first.removeprefix("First on each subscriber: "))
        shop.as_superuser(then.removeprefix("Then on shop: "))
        control.retry(run.pk)
        assert work(run).state == "succeeded"
        eventually(lambda: subscriber.values() == {6: 100})


def test_a_failover_to_a_standby_that_is_read_only_and_lacks_commits(cluster):
    with second_cluster() as shop:
        cluster.start({"LOADSPLITTER_SOURCE_SHOP": shop.url}, a=2)
        configure(a=2)
        shop.add_items(6000)
        run = add_one(sleep=0.1)
        eventually(lambda: find_run(run.pk).done)
        with shop.failing_over(read_only_seconds=3):
            copied = find_run(run.pk).done
            eventually(lambda: find_run(run.pk).done >= copied + 200)
        run = wait_for(run)
        assert (run.state, run.done, shop.values()) == ("succeeded", 6000, {1: 6000})
    assert run.counters() == {"rows_affected": 120}
    assert any("lost the committed work" in note for note in notes(run))
    assert Event.objects.filter(message__contains="read-only").exists()
    assert_invariants()
