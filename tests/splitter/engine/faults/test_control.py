"""The operator's actions, on runs that real workers are doing."""

import random
import time
from contextlib import suppress

import pytest
from django.db.models import Max

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.engine.models import Attempt, Chunk, Run, Server, Task
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, summarise
from splitter.engine.states import RunState
from tests.support.cluster import caught_in, eventually, wait_for
from tests.support.work import add_items, add_one, command, configure, values


def nobody_works():
    return not sql.fetch("SELECT FROM pg_stat_activity WHERE application_name LIKE '%attempt%'")


@pytest.mark.parametrize("moment", ["sleep", "staging_sleep"])
@pytest.mark.parametrize(("action", "state"), [("pause", "paused"), ("cancel", "cancelled")])
def test_a_long_statement_is_interrupted(cluster, moment, action, state):
    cluster.start(a=1)
    add_items(100)
    run = add_one(**{moment: 3600})
    caught_in("working" if moment == "sleep" else "staging")
    assert command("runs", action, run.pk)["state"] == state
    assert (wait_for(add_one(below=11)).state, values()) == ("succeeded", {0: 90, 1: 10})


def test_nothing_commits_once_a_run_shows_paused(cluster):
    cluster.start(a=2)
    configure(a=2)
    add_items(2000)
    run = add_one({"chunk_size": 5})
    for _ in range(4):
        before = find_run(run.pk).done
        eventually(lambda: find_run(run.pk).done > before)  # noqa: B023
        paused = command("runs", "pause", run.pk)
        eventually(nobody_works)
        assert (paused["state"], paused["done"]) == ("paused", values()[1])
        command("runs", "resume", run.pk, "--no-wait")
    assert (command("runs", "wait", run.pk)["state"], values()) == ("succeeded", {1: 2000})


def test_a_cancelled_chunk_that_never_returns_frees_its_slot(cluster):
    cluster.start(a=1)
    add_items(10)
    run = add_one(hog=3600)
    eventually(
        lambda: sql.fetch("SELECT FROM pg_stat_activity WHERE query LIKE 'UPDATE counting%'")
    )
    control.cancel(run.pk)
    assert (wait_for(add_one()).state, values()) == ("succeeded", {1: 10})


def test_actions_at_any_moment_leave_one_final_state(cluster):
    cluster.start(a=2)
    configure(a=2)
    add_items(20)
    chance, total, states = random.Random(1), 0, set()
    for _ in range(25):
        run = add_one({"chunk_size": 5})
        for action in chance.choice([["cancel"], ["pause", "cancel"], ["pause", "resume"]]):
            time.sleep(chance.uniform(0, 0.15))
            with suppress(Refusal):
                control.ACTIONS[action](run.pk)
        run = wait_for(run)
        states.add(run.state)
        total += run.done
        assert run.events.filter(message__regex="^(Succeeded|Cancelled)").count() == 1
    eventually(nobody_works)
    assert states == {"succeeded", "cancelled"}
    assert sum(value * count for value, count in values().items()) == total


def test_resuming_while_pausing(cluster):
    cluster.start(a=1)
    add_items(200)
    run = add_one(sleep=0.2)
    caught_in("working")
    assert Run.objects.get().move(RunState.PAUSING)
    assert (command("runs", "resume", run.pk)["state"], values()) == ("succeeded", {1: 200})


def test_a_finished_task_takes_chunks_from_the_slowest(cluster):
    cluster.start(fast=1, slow=1)
    configure(fast=1, slow=1)
    add_items(1000)
    fast, slow = summarise(wait_for(add_one(sleep=2, slow_server="slow"))).model_dump()["tasks"]
    assert fast["planned"] == slow["planned"] == 500
    assert fast["done"] >= 850 and slow["done"] == 1000 - fast["done"]
    assert values() == {1: 1000}


@pytest.mark.parametrize("priority", ["urgent", "normal"])
def test_a_long_run_gives_up_its_slot(cluster, priority):
    cluster.start(a=1)
    configure(a=3)
    add_items(100_000)
    long = add_one(sleep=0.1)
    caught_in("working")
    assert wait_for(add_one({"priority": priority}, below=11)).state == "succeeded"
    done = find_run(long.pk).done
    eventually(lambda: find_run(long.pk).done > done)
    control.cancel(long.pk)


def test_a_run_of_low_priority_waits_for_the_others(cluster):
    cluster.start(a=1)
    add_items(500)
    normal = add_one(sleep=0.15)
    low = add_one({"priority": "low"})
    assert wait_for(low).ended_at > wait_for(normal).ended_at
    assert (
        Attempt.objects.filter(task__run=low).earliest("pk").started_at > wait_for(normal).ended_at
    )


def test_draining_and_enabling(cluster):
    cluster.start(a=1, b=1, outside=1)
    configure(a=1, b=1)
    add_items(100_000)
    run = add_one(sleep=0.05)
    caught_in("working", "a")

    def working():
        return set(Task.objects.filter(state="running").values_list("server", flat=True))

    assert command("servers", "drain", "a")["state"] == "draining"
    eventually(lambda: Task.objects.filter(server="a", state="moved").exists())
    command("servers", "drain", "b")
    eventually(lambda: not working())
    assert "all its servers are drained" in command("runs", "show", run.pk)["notes"][-1]
    for name in "ab":
        command("servers", "enable", name)
    eventually(lambda: working() == {"a", "b"})
    assert not Task.objects.filter(server="outside").exists()
    control.cancel(run.pk)
    assert Server.objects.accepting().count() == 3


def test_a_rate_limit_holds_over_all_tasks_and_can_be_lifted(cluster):
    cluster.start(a=2)
    configure(a=2)
    add_items(10_000)
    run = add_one({"rate_limit": 100, "chunk_size": 20})
    eventually(lambda: find_run(run.pk).done >= 200)
    chunks = Chunk.objects.filter(finished_at__isnull=False)
    rows = sum(chunks.values_list("size", flat=True))
    seconds = (chunks.aggregate(last=Max("finished_at"))["last"] - run.created_at).total_seconds()
    assert rows <= 100 * seconds + 20
    command("runs", "tune", run.pk, "--rate-limit", 0)
    assert (wait_for(run).state, values()) == ("succeeded", {1: 10_000})
