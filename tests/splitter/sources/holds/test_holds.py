"""A run is kind to production: it holds by itself, says why, and goes on."""

import signal
import threading
import time
from contextlib import suppress

import psutil
import psycopg
import pytest

from splitter.engine.models import Server
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, notes
from splitter.sources.holds import replicas
from tests.splitter.sources.support import start
from tests.splitter.statement.table.support import run_job
from tests.support.cluster import eventually
from tests.support.work import add_server, chunk_by_chunk, go_on, work, work_once


def reason_to_hold(run):
    server = add_server("a")
    for _ in ("selects", "holds"):
        work_once(server)
    return notes(find_run(run.pk))[-1]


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


@pytest.fixture
def watched(shop):
    shop.add_items(200)
    shop.as_superuser("GRANT pg_read_all_stats TO shop")
    yield add_server("a")
    eventually(lambda: not shop.as_superuser("TABLE pg_stat_replication"))
    shop.as_superuser("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")


def wait_until_streaming(shop):
    streaming = "SELECT FROM pg_stat_replication WHERE replay_lsn >= pg_current_wal_flush_lsn()"
    eventually(lambda: shop.sql(streaming))


def test_a_replica_that_keeps_up_holds_nothing_and_a_frozen_one_is_named(shop, watched):
    with shop.replica() as replica:
        wait_until_streaming(shop)
        assert work(start(max_replica_lag=5)).state == "succeeded"
        receiver = psutil.Process(
            *replica.execute("SELECT pid FROM pg_stat_wal_receiver").fetchone()
        )
        receiver.send_signal(signal.SIGSTOP)
        try:
            time.sleep(0.3)
            run = work(start(max_replica_lag=0.2))
            assert "s behind: walreceiver" in notes(run)[-1] and shop.values() == {1: 200}
        finally:
            receiver.send_signal(signal.SIGCONT)
        eventually(lambda: go_on(run).state == "succeeded")


def test_a_stopped_replica_is_known_by_its_slot_and_can_be_left_out(shop, watched):
    with shop.replica("--create-slot", "--slot=delayed"):
        wait_until_streaming(shop)
    eventually(lambda: not shop.sql("TABLE pg_stat_replication"))
    run = work(start())
    assert "is not connected: on the slot delayed" in notes(run)[-1]
    control.cancel(run.pk)
    assert work(start(ignore_replicas=["delayed"])).state == "succeeded"
    assert shop.values() == {1: 200}


def test_a_replica_without_a_slot_that_stops_in_a_run_holds_it_until_a_resume(shop, watched):
    with shop.replica():
        wait_until_streaming(shop)
        run = start(max_replica_lag=0.2)
        eventually(lambda: chunk_by_chunk(watched, 1) or find_run(run.pk).done)
    time.sleep(0.3)
    assert "is no longer connected: walreceiver" in notes(go_on(run))[-1]
    control.pause(run.pk)
    control.resume(run.pk)
    assert (work(run).state, shop.values()) == ("succeeded", {1: 200})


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


def test_the_replicas_of_an_archives_source_hold_the_run_too(shop, vault, watched, monkeypatch):
    # Both sources are in one cluster, so only one of them is let see its replicas.
    furthest_behind = replicas._furthest_behind
    monkeypatch.setattr(
        replicas,
        "_furthest_behind",
        lambda session: furthest_behind(session) if session.source == "vault" else {},
    )
    shop.as_superuser("SELECT pg_create_physical_replication_slot('standby', true)")
    run = run_job("archive elsewhere", table="item", where="true", children=[], undo_days=0)
    assert "a replica of vault is not connected" in notes(run)[-1] and shop.values() == {0: 200}
    assert "vault has replicas, but no synchronous one" in notes(run)[0]
    shop.as_superuser("SELECT pg_drop_replication_slot('standby')")
    assert (go_on(run).state, shop.values()) == ("succeeded", {})
