"""Chunks that size themselves, or are halved at the time-out, still change each row once."""

import threading

import pytest

from splitter.engine.models import Chunk
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run
from tests.splitter.sources.receipts.test_once import restored_afterwards
from tests.splitter.sources.support import ADD_ONE, start
from tests.support.cluster import eventually
from tests.support.work import (
    add_server,
    assert_invariants,
    chunk_by_chunk,
    configure,
    exported,
    work,
)

ITSELF = {"chunk_size": None}


@pytest.fixture(autouse=True)
def server(shop):
    shop.add_items(3000)
    configure(a=1)
    yield add_server("a")
    assert_invariants()


def sizes():
    return list(Chunk.objects.order_by("position").values_list("size", flat=True))


def test_chunks_begin_small_and_grow_unless_the_job_fixes_a_size(shop):
    work(start(ITSELF))
    assert sizes()[0] == 100 < sizes()[1] and shop.values() == {1: 3000}
    fixed = work(start({"chunk_size": 1000}))
    assert [chunk.size for chunk in fixed.steps.get().chunks.all()] == [1000] * 3


@pytest.mark.parametrize("safe_to_repeat", [False, True])
def test_a_chunk_that_is_too_slow_is_halved_and_only_a_slow_key_fails(shop, safe_to_repeat):
    slow = f"{ADD_ONE} AND (ceiling > 5 OR pg_sleep(9) IS NULL)"
    shop.sql("UPDATE item SET ceiling = 5 WHERE id = 13")
    given = {"statement_timeout": 0.3, "safe_to_repeat": safe_to_repeat}
    run = work(
        start({"chunk_size": 16}, select="SELECT generate_series(1, 40)", statement=slow, **given)
    )
    (failure,) = exported("failures", run)
    assert failure["id"] == "13" and "more than the statement_timeout of 0.3 s" in failure["error"]
    assert (run.state, shop.values()[1]) == ("partial", 39)
    shop.sql("UPDATE item SET ceiling = 9")
    control.retry(run.pk)
    assert (work(run).state, shop.values()[1]) == ("succeeded", 40)


def test_a_statement_that_someone_cancels_stops_the_run(shop):
    cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    thread = threading.Thread(target=eventually, args=[lambda: shop.sql(cancel)])
    thread.start()
    run = work(start(statement=f"{ADD_ONE} AND pg_sleep(id - id + 30) IS NULL"))
    thread.join()
    assert (run.state, run.failed) == ("failed", 0) and "user request" in run.error


@pytest.mark.parametrize("then", ["goes on", "is taken over"])
def test_a_backup_with_whole_chunks_goes_on_from_the_receipts_of_their_parts(shop, server, then):
    run = start(ITSELF)
    chunk_by_chunk(server, 1)
    with restored_afterwards():
        chunk_by_chunk(server, 3)
        assert sizes() == [100, 100, 100, 2700]
    if then == "is taken over":
        control.cancel(run.pk)
        assert find_run(run.pk).done == 300
        run = start({**ITSELF, "take_over": run.pk})
    assert (work(run).state, shop.values()) == ("succeeded", {1: 3000})


def test_parts_that_the_source_loses_are_done_again(shop, server):
    run = start(ITSELF)
    chunk_by_chunk(server, 2)
    with shop.commits_lost():
        chunk_by_chunk(server, 2)
    assert (work(run).counters(), shop.values()) == ({"rows_affected": 3000}, {1: 3000})


def test_a_rate_limit_that_is_set_later_cuts_the_chunks_too(shop, server):
    run = start({"chunk_size": 3000})
    chunk_by_chunk(server, 1)
    control.tune(run.pk, rate_limit=40)
    chunk_by_chunk(server, 1)
    assert shop.values() == {0: 2960, 1: 40}
