"""A source that is read-only for a while, or comes back without its last commits."""

import pytest

from console.kit.refusal import Unconfirmed
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, notes
from splitter.sources import connections
from tests.splitter.sources.support import start
from tests.support.work import (
    add_server,
    assert_invariants,
    chunk_by_chunk,
    configure,
    exported,
    go_on,
    work,
)


@pytest.fixture
def server(shop):
    shop.add_items(200)
    yield add_server("a")
    assert_invariants()


@pytest.mark.parametrize("chunks_before", [None, 1, 4])
def test_a_read_only_source_is_waited_for(shop, server, chunks_before):
    run = start()
    if chunks_before:
        chunk_by_chunk(server, 1 + chunks_before)
    shop.as_superuser("ALTER ROLE shop SET default_transaction_read_only = on")
    try:
        run = work(run)
        assert run.is_working and notes(run) == ["Trying again: The source shop is read-only."]
    finally:
        shop.as_superuser("ALTER ROLE shop RESET default_transaction_read_only")
    assert ((run := go_on(run)).state, run.failed, shop.values()) == ("succeeded", 0, {1: 200})


@pytest.mark.parametrize("then", ["goes on", "pause", "cancel"])
def test_lost_chunks_are_done_again_and_counted_once(shop, server, then):
    configure(a=2)
    shop.sql("UPDATE item SET ceiling = 0 WHERE id % 50 = 0")
    run = start(select="SELECT id FROM item WHERE price > 0")
    chunk_by_chunk(server, 2)
    with shop.commits_lost():
        shop.sql("UPDATE item SET price = 0 WHERE id % 10 = 1")
        chunk_by_chunk(server, 2)
        assert find_run(run.pk).counters()["no_longer_matched"] == 10
    if then != "goes on":
        control.ACTIONS[then](run.pk)
        assert find_run(run.pk).done == shop.values()[1] == 49
        assert_invariants()
    if then == "pause":
        control.resume(run.pk)
    if then == "cancel":
        assert work(start({"take_over": run.pk})).done == 147
    else:
        run = work(run)
        assert (run.done, run.failed, run.counters()) == (196, 4, {"rows_affected": 196})
        assert sorted(int(each["id"]) for each in exported("failures", run)) == [50, 100, 150, 200]
    assert shop.values() == {0: 4, 1: 196}
    assert "lost the committed work on 100 keys" in notes(run)[0]


@pytest.mark.parametrize("then", ["retry", "take over"])
def test_commits_lost_after_a_run_has_stopped(shop, server, then):
    shop.sql("UPDATE item SET ceiling = 0 WHERE id IN (170, 180)")
    run = start()
    chunk_by_chunk(server, 3)
    with shop.commits_lost():
        assert work(run).failed == 2
    shop.sql("UPDATE item SET ceiling = CASE WHEN id = 190 THEN 0 END")
    if then == "retry":
        control.retry(run.pk)
    else:
        run = start({"take_over": run.pk})
    assert (work(run).failed, shop.values()) == (1, {0: 1, 1: 199})
    shop.sql("UPDATE item SET ceiling = 9")
    control.retry(run.pk)
    assert (work(run).state, shop.values()) == ("succeeded", {1: 200})


def test_a_copy_that_never_heard_of_the_run_is_no_success(shop, server):
    work(start(select="SELECT 0"))
    with shop.commits_lost():
        run = start()
        chunk_by_chunk(server, 5)
    assert "marker is gone" in work(run).error
    successor = work(start({"take_over": run.pk}))
    assert f"knows nothing of run {run.pk}" in successor.error
    with pytest.raises(Unconfirmed, match="knows nothing"):
        control.retry(successor.pk)


def test_of_several_hosts_only_one_that_can_be_written_is_taken(shop, monkeypatch):
    with shop.replica() as replica:
        hosts = f"host='{replica.info.host},{shop.home.sockets}/pg' port=5432"
        monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", f"{hosts} dbname=shop user=shop")
        with connections.connect("shop") as connection:
            assert connection.execute("SELECT pg_is_in_recovery()").fetchone() == (False,)
