"""The agent on real processes, and against other transactions."""

import json
import os
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import psycopg
import pytest
from django.db import connection

from console.kit import sql
from console.kit.models import Notification
from console.kit.refusal import Refusal
from sla import changes
from sla.models import Event, Interval
from tests.sla import node
from tests.sla.support import GOAL, add, fired, get, interval, level, prefer
from tests.support.cluster import MANAGE, eventually
from tests.support.forking import context
from tests.support.work import assert_invariants, values

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def other_transaction():
    connection.ensure_connection()
    with psycopg.connect(connection.connection.info.dsn) as other:
        yield other


@pytest.fixture
def agents(tmp_path):
    started = []

    def start(*names):
        for name in names:
            started.append(context.Process(target=node.serve, args=[name, tmp_path / name]))
            started[-1].start()
        return started[-len(names) :]

    yield start
    for process in started:
        process.kill()
        process.join()


@pytest.fixture
def victim():
    """Started as a user would start it. It stalls in its action."""
    env = {**os.environ, "LOADSPLITTER_MODULES": "tests.sla.actions", "STALL": "1"}
    with ExitStack() as stack:

        def start():
            command = [*MANAGE, "sla_agent", "--node", "victim"]
            process = stack.enter_context(subprocess.Popen(command, env=env))
            stack.callback(process.kill)
            return process

        yield start


def nodes():
    return set(Interval.objects.values_list("node", flat=True))


def sessions(condition):
    return sql.fetch(f"SELECT pid FROM pg_stat_activity WHERE {condition}")


def test_five_agents_one_killed_in_the_event_fire_it_once(agents, victim, tmp_path):
    level(goal={**GOAL, "action": "count"})
    prefer(SLAAgentInterval=1, SLAActionTimeout=600)
    add()
    stalling = victim()
    eventually(lambda: sessions("query = 'SELECT ''stalled'''"))
    survivors = agents(*"abcd")
    eventually(lambda: nodes() == set("abcd"))
    assert (get().urgency, Event.objects.count(), Notification.objects.count()) == (10, 0, 0)
    stalling.kill()
    eventually(Event.objects.exists)
    assert (get().urgency, Event.objects.count(), Notification.objects.count()) == (30, 1, 1)
    assert values() == {1: 1}

    # The same four then share a backlog, and are stopped as an operator would stop them.
    level("Many")
    add(120, hours=100, level="Many", prefix="M")
    eventually(lambda: Event.objects.count() >= 601, every=0.1)
    for process in survivors:
        process.terminate()
    for process in survivors:
        process.join()
    assert sum(json.loads((tmp_path / name).read_text())["processed"] for name in "abcd") == 601
    assert Notification.objects.count() == 601
    assert_invariants()


def test_a_worker_runs_it_and_heeds_a_shorter_interval_at_once(cluster):
    level()
    prefer(SLAAgentInterval=86400)
    cluster.start(a=1)
    eventually(lambda: nodes() == {"a"})
    add(130)
    prefer(SLAAgentInterval=1)
    eventually(Event.objects.exists)
    prefer(SLAAgentInterval=86400)
    eventually(lambda: Event.objects.count() == 130)


def test_a_connection_lost_before_the_commit_leaves_no_part_of_the_event():
    level()
    add()
    lost = []

    def agent():
        try:
            interval()
        except Exception as error:
            lost.append(error)
        connection.close()

    with other_transaction() as other:
        other.execute("LOCK kit_notification")
        (thread := threading.Thread(target=agent)).start()
        eventually(lambda: lost or sessions("wait_event_type = 'Lock'"))
        sql.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        )
        thread.join()
    assert (len(lost), get().urgency, fired("type")) == (1, 10, [])
    eventually(lambda: interval().processed)
    assert (get().urgency, Notification.objects.count()) == (30, 1)


def test_locked_assignments_are_passed_over_and_end_the_interval():
    level()
    add(5)
    prefer(SLAUnitsToRetrieve=2, SLARefreshListEachIteration=True)
    with other_transaction() as other:
        other.execute("SELECT FROM sla_assignment WHERE key IN ('T1', 'T2', 'T4') FOR UPDATE")
        first, second = interval(), interval()
    assert (first.go_on, second.go_on, second.backlog) == (True, False, True)
    assert fired("assignment") == ["T3", "T5"]


def test_no_event_fires_after_a_racing_pause_or_resolve():
    level()
    add(60, hours=100)
    prefer(SLAUnitsToProcess=2)

    def agent():
        while interval().backlog:
            pass
        connection.close()

    pks = [get(f"T{n}").pk for n in range(1, 61)]
    (thread := threading.Thread(target=agent)).start()
    seen = {}
    for pk in pks:
        (changes.pause if pk % 2 else changes.resolve)(pk, "test")
        seen[pk] = Event.objects.filter(assignment=pk).count()
    thread.join()
    assert {pk: Event.objects.filter(assignment=pk).count() for pk in pks} == seen
    with pytest.raises(Refusal, match="already"):
        changes.pause(pks[0], "test")
    assert_invariants()
