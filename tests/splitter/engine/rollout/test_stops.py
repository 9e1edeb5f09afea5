"""A trial, a limit on the selection, and a window."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from console.kit.hours.arithmetic import Hours
from console.kit.models import Notification
from console.kit.refusal import Refusal
from splitter.engine.models import Attempt, Task
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, notes
from splitter.engine.start import run_job, undo_run
from splitter.engine.views import charts
from tests.splitter.engine.rollout.support import NIGHTS, at, on_items, save, window_from
from tests.support.cluster import wait_for
from tests.support.work import (
    add_items,
    add_server,
    assert_invariants,
    chunk_by_chunk,
    configure,
    go_on,
    load,
    values,
    work,
)


@pytest.fixture(autouse=True)
def invariants(db):
    yield
    assert_invariants()


@pytest.mark.parametrize(
    ("size", "keys"), [(1, 1), (17, 17), (50, 50), (77, 77), ("1%", 1), ("12.5 %", 13)]
)
def test_a_trial_does_exactly_so_many_pauses_once_and_goes_on(size, keys):
    add_items(100)
    add_server("a")
    configure(a=2)
    run = work(run_job(save(pause_after=size, chunk_size=10, notify="never")))
    assert (run.state, run.done, values()) == ("paused", keys, {0: 100 - keys, 1: keys})
    assert f"after its trial of {keys} row" in Notification.objects.get().body
    control.resume(run.pk)
    assert (work(run).state, values()) == ("succeeded", {1: 100})


def test_a_trial_is_exact_among_real_workers(cluster, shop):
    shop.add_items(3000)
    cluster.start(a=2, b=1)
    configure(a=2, b=1)
    run = wait_for(run_job(on_items("", pause_after=1234)))
    assert (run.state, shop.values()) == ("paused", {0: 1766, 1: 1234})


def test_a_trial_as_large_as_the_run_does_not_pause_it():
    add_items(5)
    assert work(run_job(save(pause_after=5))).state == "succeeded"


@pytest.mark.parametrize("size", [0, "0%", "100%", "-1", "1.5", "many"])
def test_a_wrong_trial_is_refused(size):
    with pytest.raises(Refusal, match="neither a number"):
        save(pause_after=size)


def test_a_trial_outlasts_a_pause_and_a_stop_at_the_failure_limit(shop):
    shop.add_items(100)
    shop.sql("ALTER TABLE item ADD CHECK (id <> 12 OR value = 0)")
    run = run_job(on_items("", pause_after=25, chunk_size=10, failure_limit=1))
    chunk_by_chunk(add_server("a"), 2)
    control.pause(run.pk), control.resume(run.pk)
    assert work(run).state == "partial"
    control.retry(run.pk)
    assert (work(run).state, shop.values()[1]) == ("paused", 24)


def test_a_trial_is_undone(shop):
    shop.add_items(100)
    run = work(run_job(on_items("", pause_after=10)))
    assert work(undo_run(run)).counters()["restored"] == 10
    assert (find_run(run.pk).state, shop.values()) == ("cancelled", {0: 100})


def test_a_paused_run_that_cannot_be_undone_is_not_cancelled():
    add_items(20)
    run = work(run_job(save(pause_after=10)))
    with pytest.raises(Refusal, match="cannot be undone"):
        undo_run(run)
    assert find_run(run.pk).state == "paused"


def test_too_large_a_selection_pauses_before_any_change_and_then_its_trial_follows(shop):
    shop.add_items(100)
    assert work(run_job(on_items("", max_keys=100))).state == "succeeded"
    run = work(run_job(on_items("", max_keys=99, pause_after=5)))
    assert (run.state, shop.values()) == ("paused", {1: 100})
    assert notes(run) == ["It selected 100 rows, more than its max_keys of 99, and paused."]
    for state, done in [("paused", 5), ("succeeded", 100)]:
        control.resume(run.pk)
        assert ((run := work(run)).state, run.done) == (state, done)


def test_they_count_over_all_object_types():
    load(
        "records", "object_type,id\n" + "".join(f"{type},{n}\n" for type in "AB" for n in range(6))
    )
    job = save(component="assignment", object_types=["A", "B"], max_keys=10, pause_after=8)
    run = work(run_job(job))
    for state, done in [("paused", 0), ("paused", 8)]:
        assert (run.state, run.done) == (state, done)
        control.resume(run.pk)
        run = work(run)
    assert (run.state, run.done) == ("succeeded", 12)


def test_night_after_night_and_across_the_change_of_clocks():
    def utc(day, hour, minute=0):
        return datetime(2026, 3, day, hour, minute, tzinfo=UTC)

    add_items(30)
    server = add_server("a")
    run = run_job(save(window=NIGHTS, time_zone="Europe/Amsterdam", chunk_size=10))
    with at(utc(28, 12)):
        assert not work(run).steps.exists()
        assert notes(run) == [
            "Outside its window. It goes on by itself on Sat 2026-03-28 at 22:00 CET."
        ]
        assert (
            timedelta(hours=8.9)
            < Task.objects.get().ready_at - timezone.now()
            < timedelta(hours=9.1)
        )
    for moment in (utc(28, 21), utc(29, 2, 59)):
        with at(moment):
            Task.objects.update(ready_at=timezone.now() - timedelta(hours=1))
            chunk_by_chunk(server, 1)
    with at(utc(29, 3)):
        assert (go_on(run).done, Attempt.objects.filter(ended_at=None).count()) == (10, 0)
        assert notes(find_run(run.pk))[0].endswith("Sun 2026-03-29 at 22:00 CEST.")
    with at(utc(29, 20)):
        Task.objects.update(ready_at=timezone.now() - timedelta(hours=1))
        chunk_by_chunk(server, 2)
    with at(utc(30, 12)):  # Ending is no work.
        assert (go_on(run).state, values()) == ("succeeded", {1: 30})


def test_time_left_allows_for_the_window():
    add_items(1000)
    run = run_job(save(window=window_from(-30, 30), time_zone="UTC", chunk_size=10))
    chunk_by_chunk(add_server("a"), 2)
    Attempt.objects.update(started_at=timezone.now() - timedelta(minutes=1))
    _, seconds = charts.pace(find_run(run.pk))
    # Of the 99 minutes left, 30 fit today, 60 tomorrow, and the rest the day after.
    assert 47.5 < seconds / 3600 < 47.8


@given(st.integers(0, 14 * 24 * 60))
def test_the_next_opening_is_the_first_open_minute(minutes):
    hours = Hours.of("America/New_York", {"sat": ["23:30-02:30"], "wed": ["01:00-01:10"]})
    moment = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=minutes)
    opening, minute = hours.next_open(moment), timedelta(minutes=1)
    assert not hours.between(moment, opening) and hours.between(opening, opening + minute) == minute
