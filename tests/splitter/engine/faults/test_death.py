"""Whatever is killed, the run finishes and every row is 1."""

import os
import signal

import psutil
import pytest

from splitter.engine.models import Attempt, Chunk, Server
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, summarise
from splitter.engine.views import charts
from tests.support.cluster import alive, caught_in, eventually, send, wait_for
from tests.support.work import add_items, add_one, command, configure, exported, values


def outcomes():
    return set(Attempt.objects.values_list("outcome", flat=True))


@pytest.mark.parametrize("victims", ["child", "slot", "both", "supervisor"])
def test_killing_a_process(cluster, victims):
    a, _ = cluster.start(a=1, b=1)
    configure(a=1, b=1)
    add_items(600)
    run = add_one(sleep=0.2)
    child = psutil.Process(caught_in("working", "a").pid)
    family = a.family
    chosen = {"child": [child], "slot": [child.parent()], "both": [child.parent(), child]}
    send(chosen.get(victims, [a.process]), signal.SIGKILL)
    assert wait_for(run).state == "succeeded"
    assert values() == {1: 600}
    if victims == "supervisor":
        eventually(lambda: not alive(family))


@pytest.mark.parametrize("moment", ["working", "staging"])
def test_killing_a_whole_server(cluster, moment):
    workers = dict(zip("ab", cluster.start(a=1, b=1), strict=True))
    configure(a=1, b=1)
    add_items(400)
    run = add_one(sleep=0.2, staging_sleep=0.5)
    victim = caught_in(moment).server
    workers[victim].kill()
    run = wait_for(run)
    assert (run.state, values()) == ("succeeded", {1: 400})
    (lane,) = [lane for lane in charts.timeline(run) if lane.server == victim]
    assert any("rescued" in bar.label for row in lane.rows for bar in row)
    assert not Chunk.objects.filter(crashes__gt=0).exists()


def test_killing_the_child_during_staging(cluster):
    cluster.start(a=1)
    add_items(100)
    run = add_one(staging_sleep=0.5)
    os.kill(caught_in("staging").pid, signal.SIGKILL)
    assert (wait_for(run).state, values()) == ("succeeded", {1: 100})
    assert "crashed" in outcomes()


def test_with_no_configured_server_left_the_rest_goes_as_one_batch(cluster):
    a, _ = cluster.start(a=2, spare=2)
    configure(a=3)
    add_items(600)
    run = add_one(sleep=0.1)
    caught_in("working")
    a.kill()
    summary = summarise(wait_for(run)).model_dump()
    assert (summary["state"], values()) == ("succeeded", {1: 600})
    assert [task["server"] for task in summary["tasks"]] == ["a", "a", "a", "spare"]
    assert "one batch to spare" in summary["notes"][0]


def test_a_killed_server_starts_again_at_once_and_is_listed_once(cluster):
    worker = cluster.start(a=1)
    add_items(200)
    run = add_one(sleep=0.2)
    caught_in("working")
    worker.kill()
    cluster.start(a=2)
    assert (wait_for(run).state, values()) == ("succeeded", {1: 200})
    assert command("servers", "list") == [{"name": "a", "state": "online", "slots": 2, "busy": 0}]


def test_a_second_worker_of_one_name_relieves_the_first(cluster):
    first = cluster.start(a=1)
    cluster.start(a=1)
    assert first.process.wait(30) == 0
    assert Server.objects.accepting().count() == 1


def test_a_chunk_that_kills_its_process_fails_after_three_attempts(cluster):
    cluster.start(a=1)
    add_items(600)
    run = wait_for(add_one({"chunk_size": 200}, poison=250))
    assert (run.state, run.done, run.failed, run.error) == ("partial", 400, 200, "")
    assert Attempt.objects.filter(outcome="crashed").count() == 3
    assert exported("failures", run)[0] == {
        "id": "201",
        "error": "Its chunk killed its process 3 times.",
    }
    assert values() == {0: 200, 1: 400}


def test_a_slow_chunk_that_holds_the_interpreter_is_not_taken_for_dead(cluster):
    cluster.start(a=2)
    add_items(10)
    assert (wait_for(add_one(hog=5)).state, values()) == ("succeeded", {1: 10})
    assert outcomes() == {"finished"}


def test_sigterm_finishes_the_chunk_in_hand_and_hands_back_the_rest(cluster):
    worker = cluster.start(a=2)
    add_items(200)
    run = add_one(sleep=1)
    caught_in("working")
    family = worker.family
    worker.process.terminate()
    assert worker.process.wait(30) == 0
    assert not alive(family)
    assert 0 < find_run(run.pk).done == values()[1] < 200
    assert outcomes() == {"finished", "handed_back"}
    assert command("servers", "list")[0]["state"] == "offline"
    control.cancel(run.pk)
