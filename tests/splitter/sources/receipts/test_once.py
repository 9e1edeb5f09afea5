"""The two databases commit apart, and either may be ahead of the other."""

from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from splitter.engine import component
from splitter.engine.chunks import claims
from splitter.engine.models import Attempt, Run
from splitter.engine.runs import control, halting, rescue, retention
from splitter.engine.runs.summary import find_run
from splitter.sources import session
from tests.splitter.sources.support import start
from tests.support.work import add_server, assert_invariants, exported, work, work_once


@pytest.fixture
def server(shop):
    shop.add_items(120)
    yield add_server("a")
    assert_invariants()


@contextmanager
def restored_afterwards():
    """The console's database returns to this moment. The source's does not."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def staged(server, **given):
    run = start(**given)
    work_once(server)
    return run


def commit_on_the_source_only(attempt, chunk=0):
    with closing(component.context_for(attempt)) as context:
        keys = context.step.chunks.pending()[chunk].keys(context.step.key_type)
        return component.find("statement").process(context, keys)


def test_a_chunk_with_a_receipt_is_only_marked_and_keeps_its_failed_keys(shop, server):
    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 7")
    run = staged(server)
    commit_on_the_source_only(attempt := claims.claim(server.instance))
    rescue.rescue(attempt)
    run = work(run)
    assert (run.counters(), shop.values()) == ({"rows_affected": 119}, {0: 1, 1: 119})
    assert [each["id"] for each in exported("failures", run)] == ["7"]


@pytest.mark.parametrize("action", ["pause", "cancel"])
def test_a_halt_counts_what_the_source_committed_and_shuts_out_the_rest(shop, server, action):
    run = staged(server)
    commit_on_the_source_only(attempt := claims.claim(server.instance))
    control.ACTIONS[action](run.pk)
    assert find_run(run.pk).done == 50
    assert shop.sql("SELECT epoch FROM loadsplitter_runs.marker") == [(None,)]
    with pytest.raises(claims.Replaced):
        commit_on_the_source_only(attempt)
    assert shop.values() == {0: 70, 1: 50}


def test_a_closed_marker_shuts_out_a_session_that_the_halt_could_not_end(shop, server, monkeypatch):
    run = staged(server)
    commit_on_the_source_only(attempt := claims.claim(server.instance))
    monkeypatch.setattr(session.Session, "end_all", lambda _: None)
    # The chunk had passed its own proof before the halt. Only the next proof fails.
    prove, proofs = session.Session.prove, iter([lambda _: None])
    monkeypatch.setattr(session.Session, "prove", lambda own: next(proofs, prove)(own))
    monkeypatch.setattr(session.Session, "evict", lambda _: None)
    control.pause(run.pk)
    with pytest.raises(claims.Replaced):
        commit_on_the_source_only(attempt)
    assert shop.values() == {0: 70, 1: 50}


def test_a_process_without_the_component_leaves_the_halt_to_a_server(shop, server, monkeypatch):
    run = staged(server)
    commit_on_the_source_only(claims.claim(server.instance))
    with monkeypatch.context() as patch:
        patch.delitem(component.registry, "statement")
        control.pause(run.pk)
    assert find_run(run.pk).state == "pausing"
    halting.halt(run.pk)
    assert ((run := find_run(run.pk)).state, run.done) == ("paused", 50)


@pytest.mark.parametrize("committed", [True, False])
def test_a_chunk_given_up_for_killing_its_process(shop, server, committed):
    run = staged(server)
    with restored_afterwards():
        for _ in range(rescue.MAX_CRASHES):
            attempt = claims.claim(server.instance)
            if committed:
                commit_on_the_source_only(attempt)
            Attempt.objects.filter(pk=attempt.pk).update(outcome="crashed")
            rescue.rescue(Attempt.objects.get(pk=attempt.pk))
        assert work(run).failed == (0 if committed else 50)
        assert_invariants()
        if not committed:
            control.retry(run.pk)
        assert (work(run).state, shop.values()) == ("succeeded", {1: 120})
    work(run)
    assert shop.values() == {1: 120}


def test_a_restored_run_goes_on_from_its_receipts(shop, server):
    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 7")
    run = staged(server)
    with restored_afterwards():
        control.pause(run.pk)
        control.resume(run.pk)
        work(run)
        shop.sql("UPDATE item SET ceiling = 9")
        control.retry(run.pk)
        assert work(run).state == "succeeded"
    assert work(run).failed == 1
    control.retry(run.pk)
    assert (work(run).done, shop.values()) == (120, {1: 120})


def test_a_run_restored_to_before_its_selection_refuses(shop, server):
    run = start()
    with restored_afterwards():
        work(run)
    shop.sql("DELETE FROM item WHERE id = 1")
    assert "already changed rows" in work(run).error
    assert shop.values() == {1: 119}


@pytest.mark.parametrize("first", ["retry", "take over"])
@pytest.mark.parametrize("second", ["retry", "take over"])
def test_what_was_made_up_for_is_not_done_again_after_a_restore(shop, server, first, second):
    def make_up(how):
        if how == "take over":
            return work(start({"take_over": run.pk}))
        control.retry(run.pk)
        return work(run)

    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 7")
    run = work(start())
    shop.sql("UPDATE item SET ceiling = 9")
    with restored_afterwards():
        assert make_up(first).state == "succeeded"
    assert ("restored" in make_up(second).error) == ("take over" in (first, second))
    assert shop.values() == {1: 120}


@pytest.mark.parametrize(
    "loss", ["DELETE FROM loadsplitter_runs.marker", "DROP SCHEMA loadsplitter_runs CASCADE"]
)
def test_a_started_run_whose_marker_is_gone_refuses(shop, server, loss):
    run = staged(server)
    shop.sql(loss)
    run = work(run)
    assert (run.state, shop.values()) == ("failed", {0: 120}) and "marker is gone" in run.error


def test_a_second_installation_with_the_same_run_number_does_its_own_work(shop, server):
    with restored_afterwards():
        theirs = work(start())
    ours = start()
    Run.objects.filter(pk=ours.pk).update(id=theirs.pk)
    for part in (ours.tasks, ours.events):
        part.update(run=theirs.pk)
    assert (work(theirs).state, shop.values()) == ("succeeded", {2: 120})


def test_purging_removes_the_marker_and_receipts_of_that_run_only(shop, server):
    old, kept = work(start()), work(start())
    Run.objects.filter(pk=old.pk).update(ended_at=timezone.now() - timedelta(days=31))
    retention.purge(old.pk)
    for table in ("marker", "receipt"):
        assert shop.sql(f"SELECT DISTINCT run FROM loadsplitter_runs.{table}") == [(kept.uuid,)]
