from datetime import date

import pytest
from django.core.management.base import CommandError

from splitter.engine.start import distribute_data
from splitter.history import store, waivers
from splitter.history.models import Entry, IndexException, LiveOrder
from splitter.history.runs import archive, rebuild
from tests.splitter.history.support import archived, criteria, found, orders, states, synced
from tests.support.work import add_server, assert_invariants, command, exported, work, work_once

pytestmark = pytest.mark.django_db
SINCE_MARCH = (date.today() - date(2011, 3, 1)).days


def dry_run(days=0, enterprise="SHOP"):
    return command("archive_orders", "--enterprise", enterprise, "--older-than", days, "--dry-run")


def test_it_previews_and_moves_the_old_staged_orders_whole(lose_index):
    orders()
    orders("B-1,2011-01-01,,,", enterprise="OTHER")
    criteria()
    synced()
    before = exported("history-orders")
    assert (dry_run(SINCE_MARCH)["count"], exported("history-orders")) == (3, before)
    assert archived(SINCE_MARCH).counters() == {"archived": 3}
    moved = [{**row, "state": "archived"} for row in before[:3]]
    assert exported("history-orders") == moved + before[3:]
    assert sorted(LiveOrder.objects.values_list("key", flat=True)) == ["A-4", "A-5", "B-1"]
    assert (archived(SINCE_MARCH).total, synced().total, len(found())) == (0, 0, 4)
    assert_invariants()


def test_it_refuses_while_history_is_not_indexed_unless_that_is_waived():
    orders()
    criteria(first="2011")
    run = synced()
    with pytest.raises(CommandError, match="SHOP has 1 order not indexed, in 2010-12"):
        dry_run()
    with pytest.raises(CommandError, match="Did you mean “SHOP”"):
        dry_run(enterprise="SHIP")
    store.list_exceptions({LiveOrder.objects.get(key="A-1").pk: "Too odd."}, "test-all", run)
    assert "not indexed" in archived().error and "archived" not in states().values()
    waivers.set_waived(IndexException.objects.all(), True)
    assert (archived().done, states()["A-1"]) == (3, "history")


def test_a_lost_index_stops_archiving_until_it_is_rebuilt_from_history_and_archive(lose_index):
    orders()
    criteria("Old", "2010", "2010")
    criteria("New", "2011", "2011")
    synced("Old")
    synced("New")
    archived(SINCE_MARCH)
    lose_index()
    with pytest.raises(CommandError, match="The index lacks 4 orders"):
        dry_run()
    with pytest.raises(CommandError, match="invariants do not hold"):
        command("verify")
    assert (archived().state, found()) == ("failed", [])
    assert work(distribute_data(rebuild.request_for("SHOP"))).counters() == {"indexed": 4}
    assert (len(found()), archived().done) == (4, 1)
    assert_invariants()


def test_an_index_that_holds_an_older_version_stops_archiving():
    orders()
    criteria()
    synced()
    Entry.objects.filter(pk=LiveOrder.objects.get(key="A-3").pk).update(version=0)
    assert "does not hold what was staged, such as A-3" in archived().error


def test_each_chunk_checks_the_index_again(lose_index):
    orders()
    criteria()
    synced()
    run = distribute_data(archive.request_for("SHOP", 0))
    work_once(add_server("other"))
    lose_index()
    assert work(run).state == "failed" and "archived" not in states().values()


def test_an_order_that_changes_during_the_run_stays_in_history():
    orders()
    criteria()
    synced()
    run = distribute_data(archive.request_for("SHOP", 0))
    work_once(add_server("other"))
    orders("A-2,2011-01-01,east,no,New name")
    assert work(run).counters() == {"archived": 3, "no_longer_staged": 1}
    assert states()["A-2"] == "history"


def test_an_import_that_changes_an_archived_order_brings_it_back(lose_index):
    orders()
    criteria()
    synced()
    archived()
    assert orders()["unchanged"] == 5
    assert orders("A-2,2011-01-01,east,no,New name") == {"created": 0, "updated": 1, "unchanged": 0}
    assert (states()["A-2"], states()["A-3"]) == ("history", "archived")
    assert_invariants()
    assert (synced().done, found("new name"), found("bo")) == (1, ["A-2"], [])
