from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db.models import F

from console.kit.refusal import Refusal
from splitter.engine.agents import purge_old_runs
from splitter.engine.models import Chunk, Run, Task
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, summarise
from tests.support.counting.models import Item
from tests.support.work import (
    add_items,
    add_one,
    add_server,
    assert_invariants,
    command,
    work,
    work_once,
)

pytestmark = pytest.mark.django_db


def age_and_purge(days):
    Run.objects.update(ended_at=F("ended_at") - timedelta(days=days))
    purge_old_runs("local")
    return set(Run.objects.filter(purged=True))


def test_old_runs_are_purged_unless_they_can_go_on():
    server = add_server("local")
    add_items(100)
    succeeded = work(add_one({"configuration": "None such"}))
    cancelled, paused = add_one(name="cancelled"), add_one(name="paused")
    work_once(server), work_once(server)
    control.cancel(cancelled.pk), control.pause(paused.pk)
    Item.objects.filter(pk=1).update(ceiling=F("value"))
    partial = work(add_one())
    before = summarise(succeeded).model_dump()

    assert age_and_purge(29) == set()
    assert age_and_purge(2) == {succeeded, cancelled}
    assert {chunk.step.run for chunk in Chunk.objects.all()} == {paused, partial}
    assert {**summarise(find_run(succeeded.pk)).model_dump(), "seconds": 0} == {
        **before,
        "seconds": 0,
    }
    assert succeeded.events.count() == len(before["notes"]) == 1
    with pytest.raises(Refusal, match="retention"):
        add_one({"take_over": cancelled.pk})
    assert_invariants()


def test_a_failed_run_is_purged_once_it_is_dismissed():
    add_items(10)
    Item.objects.filter(pk=1).update(ceiling=0)
    run = work(add_one())
    assert age_and_purge(99) == set()
    assert command("runs", "dismiss", run.pk)["state"] == "partial"
    assert age_and_purge(0) == {run} and not run.failures.exists()
    assert_invariants()


def test_a_run_keeps_its_keys_until_its_successor_is_through():
    add_items(10)
    Item.objects.filter(pk=1).update(ceiling=0)
    first = work(add_one())
    second = add_one({"take_over": first.pk})
    assert age_and_purge(99) == set()
    Item.objects.update(ceiling=9)
    assert work(second).total == 1
    assert age_and_purge(0) == {first}


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Chunk.objects.first().delete(),
        lambda: Run.objects.update(total=1),
        lambda: Task.objects.update(done=1),
        lambda: Task.objects.update(state="running"),
    ],
)
def test_verify_finds_damage(damage):
    add_items(100)
    work(add_one())
    damage()
    with pytest.raises(CommandError, match="do not hold"):
        command("verify")
