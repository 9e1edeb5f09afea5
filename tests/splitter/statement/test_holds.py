"""A run is kind to production: it holds by itself, says why, and goes on."""

import threading
from contextlib import suppress

import psycopg

from splitter.engine.models import Server, Task
from splitter.engine.summary import find_run, notes
from tests.splitter.statement.support import start
from tests.support.cluster import eventually
from tests.support.work import add_server, work, work_once


def reason_to_hold(run):
    server = add_server("a")
    for _ in ("selects", "holds"):
        work_once(server)
    return notes(find_run(run.pk))[-1]


def go_on(run):
    Task.objects.update(ready_at="2000-01-01T00:00Z")
    return work(run)


def test_it_holds_while_a_replica_lags(shop):
    def lag():
        shop.sql("UPDATE item SET price = price + 1")
        return shop.sql("SELECT FROM pg_stat_replication WHERE replay_lag > '0.3 s'")

    shop.add_items(100)
    with shop.replica() as replica:
        replica.execute("SELECT pg_wal_replay_pause()")
        blind = work(start(max_replica_lag=0.2))
        assert 'GRANT pg_read_all_stats TO "shop"' in notes(blind)[0]
        shop.as_superuser("GRANT pg_read_all_stats TO shop")
        eventually(lag)
        Server.objects.all().delete()
        run = start(max_replica_lag=0.2)
        assert "Holding: a replica of shop is" in reason_to_hold(run)
        assert shop.values() == {1: 100}
        replica.execute("SELECT pg_wal_replay_resume()")
        eventually(lambda: not lag())
        eventually(lambda: go_on(run).state == "succeeded")
    assert shop.values() == {2: 100}


def test_it_holds_while_too_many_connections_are_active(shop):
    def keep_busy():
        with suppress(psycopg.Error):
            shop.sql("SELECT pg_sleep(60)")

    shop.add_items(100)
    sleeping = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    for _ in range(2):
        threading.Thread(target=keep_busy).start()
    eventually(lambda: len(shop.sql(f"SELECT {sleeping}")) == 2)
    run = start(max_active_connections=1)
    assert reason_to_hold(run) == "Holding: shop has 2 active connections. The limit is 1."
    assert shop.values() == {0: 100}
    shop.sql(f"SELECT pg_terminate_backend(pid, 5000) {sleeping}")
    assert (go_on(run).state, shop.values()) == ("succeeded", {1: 100})
