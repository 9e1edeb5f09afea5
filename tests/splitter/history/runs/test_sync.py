from hashlib import sha256

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.kit.config import config_file
from console.kit.models import Notification
from splitter.engine.models import Chain, Chunk, Run
from splitter.engine.routines import chains
from splitter.history import waivers
from splitter.history.models import IndexException, LiveOrder, Staged
from tests.splitter.history.support import criteria, found, orders, staged, synced, trigger
from tests.support.work import (
    add_server,
    assert_invariants,
    chunk_by_chunk,
    exported,
    work,
    work_once,
)

pytestmark = pytest.mark.django_db


def test_it_indexes_and_stages_the_months_of_its_enterprise_without_drafts(lose_index):
    orders()
    orders("B-1,2011-05-05,,,", enterprise="OTHER")
    criteria(first="2011")
    run = synced()
    assert (run.state, run.total, run.counters()) == ("succeeded", 3, {"staged": 3})
    assert staged() == found("", "--oldest-first") == ["A-2", "A-3", "A-5"]
    assert_invariants()


@pytest.mark.parametrize(
    ("zone", "colony", "expected"),
    [("UTC", "", ["A-2", "A-3"]), ("UTC", "west", ["A-3"]), ("Europe/Berlin", "", ["A-1", "A-2"])],
)
def test_a_month_is_that_of_the_installations_time_zone(settings, zone, colony, expected):
    orders()
    settings.TIME_ZONE = zone
    criteria(first="201101", last="201101", colony_id=colony)
    synced()
    assert staged() == expected


def test_a_day_without_a_time_stays_in_its_month(settings):
    settings.TIME_ZONE = "America/New_York"
    orders("1,2011-01-01,,,", "2,2011-02-01,,,")
    criteria(first="201101", last="201101")
    synced()
    assert staged() == ["1"]


def test_rounds_are_read_in_buffers_one_at_a_time_with_the_colonies_interleaved():
    orders(*(f"{n},2011-01-01,{'east' if n < 6 else 'west'},," for n in range(30)))
    criteria(batch_size=2, records_to_buffer=4, num_batches_to_buffer=6)
    run = trigger()
    with CaptureQueriesContext(connection) as queries:
        work_once(add_server("local"))
    assert sum("AS buffer" in query["sql"] for query in queries) == 3
    colonies = [
        [order.colony for order in LiveOrder.objects.filter(pk__in=list(chunk.keys("bigint")))]
        for chunk in Chunk.objects.order_by("position")
    ]
    assert colonies == [["east", "east"], ["west", "west"]] * 3
    with CaptureQueriesContext(connection) as queries:
        assert work(run).done == 30
    assert not any('"__count" FROM "history_liveorder"' in query["sql"] for query in queries)
    assert len(staged()) == 30
    assert [*run.steps.order_by("number").values_list("total", "of")] == [(12, 3), (12, 3), (6, 3)]


def test_a_trigger_with_nothing_to_do_changes_nothing(lose_index):
    orders()
    criteria()
    synced()
    before = list(Staged.objects.values())
    run = synced()
    assert (run.state, run.total, list(Staged.objects.values())) == ("succeeded", 0, before)
    assert not Notification.objects.exists()


def test_a_misspelt_enterprise_is_pointed_out():
    orders()
    criteria(enterprise_code="shop")
    assert synced().events.filter(message__contains="Did you mean “SHOP”").exists()


def test_a_changed_order_is_indexed_again_and_only_where_it_now_belongs(lose_index):
    orders()
    criteria("Old", "2010", "2010")
    criteria("New", "2011", "2011")
    synced("Old")
    synced("New")
    orders("A-1,2011-06-01,east,no,Ann Smith", "A-2,2011-01-01,east,yes,Bo", "A-3,2011-01-31,,,Eve")
    assert staged() == ["A-5"]
    assert synced("New").counters() == {"staged": 2}
    assert found() == ["A-5", "A-1", "A-3"]
    assert [found("müller"), found("smith"), found("eve")] == [[], ["A-1"], ["A-3"]]
    assert_invariants()


def test_an_order_that_leaves_the_criteria_after_the_round_was_read_is_passed_over(lose_index):
    orders()
    criteria()
    run = trigger()
    work_once(add_server("local"))
    orders("A-1,2009-01-01,,,", "A-2,2011-01-01,,yes,")
    assert work(run).counters() == {"staged": 2}
    assert staged() == found("", "--oldest-first") == ["A-3", "A-5"]


def test_two_triggers_at_once_stage_each_order_once(lose_index):
    orders()
    criteria()
    runs = [trigger(), trigger()]
    assert sum(work(run).counters().get("staged", 0) for run in runs) == 4 == len(found())


def test_a_document_that_fails_is_listed_notified_once_and_tried_at_the_next_trigger():
    orders()
    too_many_words = " ".join(sha256(b"%d" % n).hexdigest() for n in range(17_000))
    LiveOrder.objects.filter(key__in=["A-2", "A-3"]).update(document={"note": too_many_words})
    criteria()
    run = synced()
    assert (run.state, run.failed, staged()) == ("partial", 2, ["A-1", "A-5"])
    assert [row["id"] for row in exported("failures", run)] == ["A-2", "A-3"]
    assert ["too long" in each.reason for each in IndexException.objects.all()] == [True, True]
    assert Notification.objects.count() == 1

    LiveOrder.objects.filter(key="A-2").update(document={})
    again = synced()
    assert (again.done, again.failed, IndexException.objects.get().run) == (1, 1, again)

    waivers.set_waived(IndexException.objects.all(), True)
    assert synced().total == 0
    orders("A-3,2011-01-31,short", header="id,order_date,note")
    assert (IndexException.objects.count(), synced().done) == (0, 1)


def test_a_chain_that_was_cancelled_in_a_sync_can_be_restarted():
    orders()
    criteria()
    job = {"name": "Sync", "component": "history_mass_sync", "parameters": {"criteria": "All"}}
    config_file.apply({"jobs": [job], "chains": [{"name": "C", "processes": [{"job": "Sync"}]}]})
    chain_run = chains.start(Chain.objects.get())
    chunk_by_chunk(add_server("a"), 2)
    chains.cancel(chain_run.pk)
    assert 0 < len(staged()) < 4
    chains.restart(chain_run.pk)
    assert (work(Run.objects.first()).state, len(staged())) == ("succeeded", 4)
