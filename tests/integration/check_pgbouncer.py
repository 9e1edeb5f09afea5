"""A source behind PgBouncer in transaction mode. Part of `./run check-integration`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from splitter.engine.models import Attempt
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run
from splitter.engine.testing import run_component
from tests.integration.pgbouncer import pgbouncer
from tests.splitter.sources.support import add_one, parameters
from tests.support.cluster import eventually, wait_for
from tests.support.work import assert_invariants, configure


@pytest.fixture
def bouncer(shop, monkeypatch):
    with pgbouncer(shop) as started:
        monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", started.url)
        yield started
    assert_invariants()


@contextmanager
def other_application(bouncer):
    """Its queries take turns with ours on the same server connections. None may fail."""
    stop = threading.Event()

    def query(seconds):
        count = 0
        with bouncer.connect() as connection:
            while not stop.is_set():
                connection.execute("SELECT pg_sleep(%s)", [seconds])
                count += 1
        return count

    with ThreadPoolExecutor() as pool:
        counts = [pool.submit(query, seconds) for seconds in (0.001, 0.02, 0.2, 0.2)]
        try:
            yield
        finally:
            stop.set()
        assert all(each.result() for each in counts)


@pytest.mark.parametrize("safe_to_repeat", [False, True])
def test_pauses_end_no_query_of_another_application(cluster, shop, bouncer, safe_to_repeat):
    cluster.start(a=2)
    configure(a=2)
    shop.add_items(20_000)
    with other_application(bouncer):
        run = add_one(sleep=0.01, safe_to_repeat=safe_to_repeat)
        for _ in range(15):
            before = find_run(run.pk).done
            eventually(lambda: find_run(run.pk).done > before)  # noqa: B023
            control.pause(run.pk)
            assert wait_for(run).state == "paused"
            control.resume(run.pk)
        assert wait_for(run).state == "succeeded"
    assert 0 not in shop.values() if safe_to_repeat else shop.values() == {1: 20_000}


def test_a_pause_ends_our_own_long_statement(cluster, shop, bouncer):
    cluster.start(a=1)
    shop.add_items(100)
    with other_application(bouncer):
        run = add_one(sleep=3600, statement_timeout=7200)
        shop.caught_in("working")
        control.pause(run.pk)
        assert (wait_for(run).state, shop.sessions(), shop.values()) == ("paused", [], {0: 100})


def test_a_frozen_worker_loses_its_locks_and_no_one_else_is_harmed(cluster, shop, bouncer):
    workers = dict(zip("ab", cluster.start(a=1, b=1), strict=True))
    configure(a=1, b=1)
    shop.add_items(600)
    with other_application(bouncer):
        run = add_one(sleep=0.3, lock_timeout=3600, statement_timeout=7200)
        frozen = workers[shop.caught_in("working").server]
        frozen.freeze()
        assert wait_for(run).state == "succeeded"
        frozen.thaw()
    assert shop.values() == {1: 600} and Attempt.objects.filter(outcome="lost").exists()


def test_a_rehearsal_and_a_run_leave_no_setting_or_lock_behind(shop, bouncer):
    shop.add_items(100)
    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 7")
    given = parameters(select="SELECT id FROM item WHERE price > 0", max_active_connections=50)
    assert run_component("rehearsal", parameters=given).state == "succeeded"
    assert run_component("statement", parameters=given).done == 99
    with bouncer.connect() as connection:
        left = "SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout'"
        assert connection.execute(left).fetchall() == []
    assert shop.sql("SELECT FROM pg_locks WHERE locktype = 'advisory'") == []
