"""The engine's fault tests with `statement` on a second cluster, and the faults of that cluster."""

import signal
from functools import partial

import psutil
import pytest
from django.db import transaction

from console.site.stack import postgres
from splitter.engine.models import Attempt, Event, Step, Task
from splitter.engine.runs import control, wakeups
from splitter.engine.runs.rescue import MAX_CRASHES
from splitter.engine.runs.summary import find_run, summarise
from splitter.engine.timing import DEAD_AFTER
from tests.splitter.engine.faults import test_control, test_death, test_freezing, test_outages
from tests.splitter.sources.support import ADD_ONE, add_one, start
from tests.support.cluster import eventually, wait_for
from tests.support.work import assert_invariants, configure

BORROWED = [
    test_death.test_killing_a_whole_server,
    test_freezing.test_a_server_frozen_inside_a_transaction,
    test_outages.test_stopping_postgresql_in_immediate_mode,
    test_control.test_nothing_commits_once_a_run_shows_paused,
    test_death.test_killing_a_process,
    test_death.test_killing_the_child_during_staging,
    test_death.test_with_no_configured_server_left_the_rest_goes_as_one_batch,
    test_death.test_a_killed_server_starts_again_at_once_and_is_listed_once,
    test_death.test_sigterm_finishes_the_chunk_in_hand_and_hands_back_the_rest,
    test_freezing.test_a_frozen_child_loses_the_only_slot,
    test_freezing.test_frozen_slots_and_agents_are_replaced,
    test_outages.test_starting_and_cancelling_while_redis_is_down,
    test_outages.test_a_task_in_hand_outlives_redis,
    test_outages.test_a_dropped_message,
    test_outages.test_rq_sweeping_a_job_as_abandoned_changes_nothing,
    test_outages.test_a_task_outlasts_rqs_default_time_out,
    test_control.test_a_long_statement_is_interrupted,
    test_control.test_actions_at_any_moment_leave_one_final_state,
    test_control.test_resuming_while_pausing,
    test_control.test_a_long_run_gives_up_its_slot,
    test_control.test_a_run_of_low_priority_waits_for_the_others,
    test_control.test_draining_and_enabling,
    test_control.test_a_rate_limit_holds_over_all_tasks_and_can_be_lifted,
]
globals().update({each.__name__: each for each in BORROWED})


@pytest.fixture(autouse=True)
def on_the_source(shop, cluster, monkeypatch):
    replacements = {
        # Longer than any test waits, so that only ending a frozen session frees its locks.
        "add_one": partial(add_one, lock_timeout=3600, statement_timeout=7200),
        "add_items": shop.add_items,
        "values": shop.values,
        "caught_in": shop.caught_in,
    }
    for module in (test_control, test_death, test_freezing, test_outages):
        for name, replacement in replacements.items():
            monkeypatch.setattr(module, name, replacement)
    yield
    assert_invariants()


def test_a_kill_between_the_sources_commit_and_ours(cluster, shop):
    cluster.start(a=1)
    shop.add_items(100)
    run = add_one(sleep=0.4)
    attempt = shop.caught_in("working")
    with transaction.atomic():
        done = Task.objects.select_for_update(no_key=True).get(pk=attempt.task_id).done
        eventually(lambda: shop.values().get(1) == done + 50)
        psutil.Process(attempt.pid).kill()
    run = wait_for(run)
    assert (run.state, run.done, shop.values()) == ("succeeded", 100, {1: 100})
    assert run.events.filter(message__contains="Its process died").exists()


def test_restarting_the_source_while_it_selects_and_while_it_works(cluster, shop):
    cluster.start(a=2)
    configure(a=2)
    shop.add_items(400)
    run = add_one(sleep=0.1, staging_sleep=0.3)
    for moment in ("staging", "working"):
        shop.caught_in(moment)
        shop.services.stop("postgres", signal.SIGQUIT)
        shop.services.revive()
        eventually(shop.services.running["postgres"][0].is_ready)
    run = wait_for(run)
    assert (run.state, run.failed, shop.values()) == ("succeeded", 0, {1: 400})


def test_a_console_that_lacks_the_source_starts_and_interrupts_a_run(cluster, shop, monkeypatch):
    monkeypatch.delenv("LOADSPLITTER_SOURCE_SHOP")
    cluster.start(lacking=1)
    cluster.start({"LOADSPLITTER_SOURCE_SHOP": shop.url}, a=1)
    configure(lacking=1, a=1)
    shop.add_items(100)
    run = add_one(sleep=3600)
    shop.caught_in("working")
    control.pause(run.pk)
    assert (wait_for(run).state, shop.sessions(), shop.values()) == ("paused", [], {0: 100})
    assert not run.tasks.filter(server="lacking").exists()


def test_a_row_that_production_holds_is_waited_for_and_not_blamed(cluster, shop):
    cluster.start(a=1)
    shop.add_items(50)
    with shop.connect() as rival:
        rival.execute("SELECT FROM item WHERE id = 50 FOR UPDATE")
        run = add_one(lock_timeout=0.05)
        eventually(Event.objects.filter(message__contains="lock timeout").exists)
    assert ((run := wait_for(run)).state, run.failed, shop.values()) == ("succeeded", 0, {1: 50})


@pytest.mark.parametrize("fault", ["deadlock", "lost connection"])
def test_a_passing_fault_on_the_source_is_retried_and_blamed_on_no_row(cluster, shop, fault):
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    cluster.start(a=1)
    shop.add_items(50)
    with shop.connect(postgres.NAME, options="-c deadlock_timeout=60s") as rival:
        rival.execute("SELECT FROM item WHERE id = 50 FOR UPDATE")
        run = add_one(lock_timeout=3)
        ((pid,),) = eventually(lambda: shop.sql(waiting))
        deadlock = "SELECT FROM item WHERE id = 1 FOR UPDATE"
        rival.execute(deadlock if fault == "deadlock" else f"SELECT pg_terminate_backend({pid})")
        eventually(Event.objects.filter(message__contains="Trying again").exists)
    assert ((run := wait_for(run)).state, run.failed, shop.values()) == ("succeeded", 0, {1: 50})


@pytest.mark.parametrize("fault", ["lost", "repeated"])
def test_messages_lost_or_repeated_throughout(cluster, shop, fault):
    cluster.start(a=3)
    configure(a=4)
    shop.add_items(400)
    run = add_one(sleep=0.05)
    disturb = {"lost": wakeups.redis().flushall, "repeated": partial(wakeups.wake, "a", 8)}[fault]
    eventually(lambda: (disturb(), find_run(run.pk).done >= 200)[1])
    assert (wait_for(run).state, shop.values(), Step.objects.count()) == ("succeeded", {1: 400}, 1)


def test_the_selection_is_frozen(cluster, shop):
    cluster.start(a=1)
    shop.add_items(300)
    run = add_one(sleep=0.2)
    shop.caught_in("working")
    shop.sql("DELETE FROM item WHERE id > 290; INSERT INTO item SELECT generate_series(1000, 1019)")
    run = wait_for(run)
    assert (run.total, run.done, shop.values()) == (300, 300, {1: 290, 0: 20})


def test_a_finished_task_takes_chunks_from_the_slowest(cluster, shop):
    for name, seconds in {"fast": 0, "slow": 2}.items():
        url = f"{shop.url}&options=-c%20test.sleep%3D{seconds}"
        cluster.start({"LOADSPLITTER_SOURCE_SHOP": url}, **{name: 1})
    configure(fast=1, slow=1)
    shop.add_items(1000)
    sleep = "pg_sleep(current_setting('test.sleep')::float)"
    run = wait_for(start(statement=f"{ADD_ONE} AND (SELECT true FROM {sleep})"))
    fast, slow = summarise(run).model_dump()["tasks"]
    assert fast["done"] >= 850 and slow["done"] == 1000 - fast["done"]
    assert shop.values() == {1: 1000}


def test_a_statement_that_outlasts_many_heartbeats_is_not_taken_for_dead(cluster, shop):
    cluster.start(a=2)
    shop.add_items(10)
    run = wait_for(add_one(sleep=DEAD_AFTER.total_seconds() * 1.5))
    assert (run.state, shop.values()) == ("succeeded", {1: 10})
    assert set(Attempt.objects.values_list("outcome", flat=True)) == {"finished"}


def test_a_chunk_whose_process_keeps_dying_fails_and_is_retried_once(cluster, shop):
    cluster.start(a=1)
    shop.add_items(100)
    with shop.connect() as rival:
        rival.execute("SELECT FROM item WHERE id = 1 FOR UPDATE")
        run = add_one(lock_timeout=3600, statement_timeout=7200)
        for number in range(1, MAX_CRASHES + 1):
            attempt = eventually(
                Attempt.objects.exclude(task__step=None).filter(number=number).first
            )
            blocked = f"SELECT FROM pg_stat_activity WHERE application_name LIKE '% {attempt.pk}'"
            eventually(partial(shop.sql, f"{blocked} AND wait_event_type = 'Lock'"))
            psutil.Process(attempt.pid).kill()
        run = wait_for(run)
    assert (run.state, run.failed, shop.values()) == ("partial", 50, {0: 50, 1: 50})
    control.retry(run.pk)
    assert (wait_for(run).state, shop.values()) == ("succeeded", {1: 100})
