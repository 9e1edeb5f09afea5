"""A frozen process neither blocks its replacement nor commits when it wakes."""

import signal
import threading

import psutil
import pytest
from django.db import connection, transaction

from console.kit import sql
from splitter.engine.agent_registry import Agent
from splitter.engine.chunks import claims
from splitter.engine.component import context_for
from splitter.engine.models import Attempt, Run, Turn
from splitter.engine.runs import rescue
from splitter.engine.timing import DEAD_AFTER
from splitter.engine.worker import chunk_work
from tests.support.cluster import caught_in, eventually, send, wait_for
from tests.support.work import add_items, add_one, add_server, configure, values, work_once


@pytest.mark.parametrize("moment", ["working", "staging"])
def test_a_server_frozen_inside_a_transaction(cluster, moment):
    # Alone at first, so that it is also the one that keeps house.
    frozen = cluster.start(a=1)
    configure(a=1, b=1)
    add_items(150)
    run = add_one(sleep=0.4, staging_sleep=0.4)
    caught_in(moment)
    frozen.freeze()
    other = cluster.start(b=1)
    assert (wait_for(run).state, values()) == ("succeeded", {1: 150})
    other.kill()
    frozen.thaw()
    assert (wait_for(add_one()).state, values()) == ("succeeded", {2: 150})


def test_a_frozen_child_loses_the_only_slot(cluster):
    cluster.start(a=1)
    add_items(100)
    run = add_one(sleep=0.4)
    send([psutil.Process(caught_in("working").pid)], signal.SIGSTOP)
    assert (wait_for(run).state, values()) == ("succeeded", {1: 100})


def test_frozen_slots_and_agents_are_replaced(cluster):
    worker = cluster.start(a=1)
    send(worker.process.children(), signal.SIGSTOP)
    add_items(100)
    assert (wait_for(add_one()).state, values()) == ("succeeded", {1: 100})


def test_a_replaced_attempt_that_reconnects_commits_nothing():
    server = add_server("a")
    add_items(100)
    add_one()
    work_once(server)
    old = claims.claim(server.instance)
    rescue.rescue(old)
    new = claims.claim(server.instance)
    assert new.task == old.task
    with pytest.raises(claims.Replaced):
        chunk_work.do_next_chunk(context_for(old))
    assert values() == {0: 100}
    assert list(Attempt.objects.filter(ended_at=None)) == [new]


def test_a_housekeeper_frozen_with_a_lock_is_replaced():
    run = add_one()
    locked, wake, errors = threading.Event(), threading.Event(), []

    def hang(server):
        with transaction.atomic():
            Run.objects.filter(pk=run.pk).update(title="from the frozen one")
            locked.set()
            wake.wait(60)

    def tick_and_freeze():
        try:
            Agent("keeper", hang, lambda: 0, True, DEAD_AFTER).tick_once("a")
        except Exception as error:
            errors.append(error)
        connection.close()

    def take_over(server):
        sql.execute("UPDATE engine_run SET title = 'from its replacement'")
        return True

    thread = threading.Thread(target=tick_and_freeze)
    thread.start()
    locked.wait(60)
    replacement = Agent("keeper", take_over, lambda: 0, True, DEAD_AFTER)
    assert not replacement.tick_once("b")
    eventually(lambda: replacement.tick_once("b"))
    wake.set()
    thread.join()
    assert errors and Run.objects.get().title == "from its replacement"
    assert Turn.objects.get().holder == ""
