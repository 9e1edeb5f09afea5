"""Redis, PostgreSQL and the messages between them may fail in any way."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.conf import settings
from django.db import connection, transaction
from rq.job import Job
from rq.registry import StartedJobRegistry
from rq.serializers import JSONSerializer

from console.site.stack import postgres
from splitter.engine.models import Chunk, Event, Run, Step
from splitter.engine.request import Request
from splitter.engine.runs import control, wakeups
from splitter.engine.runs.summary import find_run, summarise
from splitter.engine.start import distribute_data
from tests.support.cluster import caught_in, eventually, wait_for
from tests.support.counting.models import Item
from tests.support.work import add_items, add_one, add_server, configure, values, work_once


def test_flushing_redis_again_and_again(cluster):
    cluster.start(a=2)
    configure(a=4)
    add_items(400)
    run = add_one(sleep=0.05, steps=2)
    eventually(lambda: wakeups.redis().flushall() and find_run(run.pk).done > 300)
    assert (wait_for(run).state, values()) == ("succeeded", {2: 400})


def test_starting_and_cancelling_while_redis_is_down(cluster, services, administrator):
    cluster.start(a=1)
    add_items(100)
    eventually(lambda: wakeups.redis().keys("rq:worker:*"))
    services.stop("redis", signal.SIGKILL)
    try:
        started, cancelled = add_one(), add_one(below=50)
        control.cancel(cancelled.pk)
        assert find_run(cancelled.pk).state == "cancelled"
        assert "Redis is down" in summarise(find_run(started.pk)).model_dump()["notes"][0]
        assert "Redis is down" in administrator.get("/").text
        assert administrator.get("/healthz").json() == {"database": "up", "redis": "down"}
    finally:
        services.revive()
    assert (wait_for(started).state, values()) == ("succeeded", {1: 100})


def test_a_task_in_hand_outlives_redis(cluster, services):
    cluster.start(a=1)
    add_items(400)
    run = add_one(sleep=0.3)
    caught_in("working")
    services.stop("redis", signal.SIGKILL)
    try:
        assert (wait_for(run).state, values()) == ("succeeded", {1: 400})
    finally:
        services.revive()
        eventually(wakeups.is_up)


def test_stopping_postgresql_in_immediate_mode(cluster, services):
    cluster.start(a=1, b=1)
    configure(a=1, b=1)
    add_items(600)
    run = add_one(sleep=0.1)
    caught_in("working")
    services.stop("postgres", signal.SIGQUIT)
    connection.close()
    services.revive()
    run = wait_for(run)
    assert (run.state, run.failed, values()) == ("succeeded", 0, {1: 600})
    assert not Chunk.objects.filter(crashes__gt=0).exists()


def test_a_dropped_message(cluster, monkeypatch):
    cluster.start(a=1)
    add_items(100)
    monkeypatch.setattr(wakeups, "wake", lambda *_: None)
    assert (wait_for(add_one()).state, values()) == ("succeeded", {1: 100})


def test_messages_delivered_many_times_at_once(cluster):
    cluster.start(a=4)
    configure(a=2)
    add_items(100)
    run = add_one(steps=4)
    eventually(lambda: wakeups.wake("a", 8) or find_run(run.pk).is_at_rest)
    assert (values(), Step.objects.count()) == ({4: 100}, 4)


def test_a_steps_last_tasks_ending_at_once_start_the_next_step_once():
    server = add_server("a", slots=6)
    configure(a=6)
    add_items(60)
    run = add_one(steps=5)
    barrier = threading.Barrier(6)

    def slot(_):
        for _ in range(12):
            barrier.wait()
            work_once(server)
        connection.close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(slot, range(6)))
    assert (find_run(run.pk).state, values(), Step.objects.count()) == ("succeeded", {5: 60}, 5)


def test_a_rolled_back_start_is_no_run():
    add_server("a")
    with transaction.atomic():
        add_one()
        transaction.set_rollback(True)
    assert (Run.objects.count(), wakeups.queue("a").count) == (0, 0)


def test_two_clicks_at_once_are_one_run():
    def click(_):
        run = distribute_data(Request("add_one"), key="the form's token")
        connection.close()
        return run.pk

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(click, range(4)))) == Run.objects.count() == 1


def test_rq_sweeping_a_job_as_abandoned_changes_nothing(cluster):
    cluster.start(a=1)
    add_items(100)
    run = add_one(sleep=0.3)
    caught_in("working")
    registry = StartedJobRegistry(queue=wakeups.queue("a"), serializer=JSONSerializer)
    (job_id,) = registry.get_job_ids()
    registry.cleanup(timestamp=2**40)
    assert Job.fetch(job_id, wakeups.redis(), serializer=JSONSerializer).is_failed
    assert (wait_for(run).state, values()) == ("succeeded", {1: 100})
    registry.cleanup(timestamp=2**40)
    assert find_run(run.pk).state == "succeeded"


def test_a_task_outlasts_rqs_default_time_out(cluster, monkeypatch):
    cluster.start(a=1)
    add_items(10)
    # The message is made in this process, so it would get this default in place of 180 s.
    monkeypatch.setattr("rq.Queue.DEFAULT_TIMEOUT", 1)
    run = add_one(sleep=2.5)
    assert ((run := wait_for(run)).state, run.failed, values()) == ("succeeded", 0, {1: 10})
    wakeups.wake("idle", 1)
    (job,) = wakeups.queue("idle").jobs
    assert (job.timeout, job.args) == (-1, ["idle"])


@pytest.mark.parametrize("fault", ["deadlock", "lock time-out", "lost connection"])
def test_a_passing_fault_is_retried_and_blamed_on_no_row(cluster, fault):
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    options = "-c lock_timeout=100" if fault == "lock time-out" else "-c deadlock_timeout=1500"
    cluster.start(a=1, env={"PGOPTIONS": options})
    add_items(50)
    with psycopg.connect(postgres.url(settings.HOME), options="-c deadlock_timeout=60s") as rival:
        rival.execute("SELECT FROM counting_item WHERE id = 50 FOR UPDATE")
        run = add_one()
        if fault != "lock time-out":
            ((pid,),) = eventually(lambda: connection.cursor().execute(waiting).fetchall())
            deadlock = "SELECT FROM counting_item WHERE id = 1 FOR UPDATE"
            rival.execute(
                deadlock if fault == "deadlock" else f"SELECT pg_terminate_backend({pid})"
            )
        eventually(Event.objects.filter(message__contains="Trying again").exists)
    assert ((run := wait_for(run)).state, run.failed, values()) == ("succeeded", 0, {1: 50})


def test_the_selection_is_frozen(cluster):
    cluster.start(a=1)
    add_items(300)
    run = add_one(only_zero=True, sleep=0.2)
    caught_in("working")
    Item.objects.filter(pk__gt=290).delete()
    Item.objects.bulk_create(Item(pk=pk) for pk in range(1000, 1020))
    run = wait_for(run)
    assert (run.total, run.done, run.percent, run.counters()) == (300, 300, 100, {"changed": 290})
    assert values() == {1: 290, 0: 20}


def test_a_run_keeps_its_configuration(cluster):
    cluster.start(a=2)
    configuration = configure(a=2)
    add_items(200)
    run = add_one(sleep=0.2, steps=2)
    caught_in("working")
    configuration.delete()
    assert [task["planned"] for task in summarise(wait_for(run)).model_dump()["tasks"]] == [100] * 4
