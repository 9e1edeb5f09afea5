"""Calls to the outside, one key at a time."""

import threading
from collections import Counter

import pytest
from django.db import connection

from console.kit import sql
from splitter.engine import component
from splitter.engine.authoring import OnKeys
from splitter.engine.request import Request
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run
from splitter.engine.start import distribute_data, look_at, run_job
from splitter.records.authoring import OnRecords
from splitter.statement.authoring import OnSource
from tests.splitter.engine.rollout.support import save
from tests.support.cluster import eventually
from tests.support.work import add_server, chunk_by_chunk, exported, load, work


class Service:
    def __init__(self):
        self.calls, self.refused, self.during = [], set(), lambda: None

    def call(self, id, key):
        self.calls.append((id, key))
        self.during()
        if id in self.refused:
            raise ValueError("It said no.")


@pytest.fixture(params=["keys", "source", "records"])
def calling(request, shop, monkeypatch):
    """A component of 20 keys that calls a service, its request, and the service."""
    service = Service()

    class Keys(OnKeys):
        def select(self, parameters):
            return range(1, 21)

        def work_one(self, row):
            service.call(row.id, row.idempotency_key)

    class Source(OnSource):
        source = "shop"

        def select(self, parameters):
            return "SELECT id FROM item WHERE price > 0"

        def work_one(self, row):
            row.execute("UPDATE item SET value = value + 1 WHERE id = :id", id=row.id)
            service.call(row.id, row.idempotency_key)

    class Records(OnRecords):
        def work_one(self, row):
            service.call(int(row.record.key), row.idempotency_key)

    kind = {"keys": Keys, "source": Source, "records": Records}[request.param]
    kind.name = "call"
    monkeypatch.setitem(component.registry, "call", kind())
    shop.add_items(20)
    load("records", "object_type,id\n" + "".join(f"A,{n}\n" for n in range(1, 21)))
    given = {
        "component": "call",
        "chunk_size": 50,
        **({"object_types": ["A"]} if kind is Records else {}),
    }
    return given, service


def test_each_key_is_called_once_and_only_failed_ones_again_under_the_same_key(calling):
    given, service = calling
    service.refused = {7, 13}
    run = work(distribute_data(Request.load(given)))
    assert (len(service.calls), [each["id"] for each in exported("failures", run)]) == (
        20,
        ["7", "13"],
    )
    service.refused = {13}
    control.retry(run.pk)
    work(run)
    service.refused = set()
    assert work(distribute_data(Request.load({**given, "take_over": run.pk}))).state == "succeeded"
    assert {id: count for (id, _), count in Counter(service.calls).items() if count > 1} == {
        7: 2,
        13: 3,
    }
    work(distribute_data(Request.load(given)))
    assert len({key for _, key in service.calls}) == 40


def test_a_pause_lets_the_call_in_hand_be_recorded(transactional_db, calling, shop):
    given, service = calling
    run = distribute_data(Request.load(given))

    def pause():
        control.pause(run.pk)
        connection.close()

    def pause_meanwhile():
        service.during = lambda: None
        pausing.start()
        waiting = "SELECT FROM pg_locks WHERE NOT granted"
        eventually(lambda: shop.sql(waiting) or sql.fetch(waiting))

    pausing, service.during = threading.Thread(target=pause), pause_meanwhile
    chunk_by_chunk(add_server("a"), 2)
    pausing.join()
    assert ((paused := find_run(run.pk)).state, paused.done) == ("paused", 1)
    control.resume(run.pk)
    assert (work(run).state, len(service.calls)) == ("succeeded", 20)


@pytest.mark.parametrize("calling", ["source"], indirect=True)
def test_neither_a_rehearsal_nor_asking_for_approval_calls_anything(calling):
    job = save(component="call", approval=True)
    assert work(look_at(job, None, {})).steps.get().context["rows"] == 20
    assert (work(run_job(job)).rehearsal.state, calling[1].calls) == ("succeeded", [])
