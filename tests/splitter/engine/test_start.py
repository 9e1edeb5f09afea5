import pytest
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.kit.refusal import Refusal
from splitter.engine.models import Chunk, Configuration, Run
from splitter.engine.request import Request
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, summarise, why_waiting
from splitter.engine.start import distribute_data
from splitter.engine.worker import rate_limit
from tests.support.work import (
    add_items,
    add_one,
    add_server,
    assert_invariants,
    command,
    configure,
    values,
    work,
    work_once,
)

pytestmark = pytest.mark.django_db


def test_a_run_is_split_as_planned_and_does_each_row_once():
    add_server("a"), add_server("b")
    configure(threshold=1000, minimum=500, a=6, b=4)
    add_items(6023)
    summary = summarise(work(add_one({"chunk_size": 250}))).model_dump()
    assert (summary["state"], summary["total"], summary["done"]) == ("succeeded", 6023, 6023)
    assert summary["counters"] == {"changed": 6023}
    planned = [{"server": task["server"], "planned": task["planned"]} for task in summary["tasks"]]
    assert planned == command("plan_split", "--rows", 6023)["tasks"]
    assert values() == {1: 6023}
    assert_invariants()


def test_no_rows_succeed_at_once():
    summary = summarise(work(add_one())).model_dump()
    assert (summary["state"], summary["total"], summary["tasks"]) == ("succeeded", 0, [])


def test_a_fresh_installation_uses_every_server():
    add_server("a", slots=2), add_server("b", slots=1)
    add_items(3000)
    assert [task["server"] for task in summarise(work(add_one())).model_dump()["tasks"]] == [
        "a",
        "a",
        "b",
    ]


def test_an_unknown_configuration_is_one_batch_and_the_run_says_why():
    add_items(3000)
    summary = summarise(work(add_one({"configuration": "All server"}))).model_dump()
    assert [task["planned"] for task in summary["tasks"]] == [3000]
    assert "no configuration “All server”. Did you mean “All servers”?" in summary["notes"][0]


def test_a_configuration_is_also_found_by_its_id():
    assert Configuration.objects.layout(str(configure("Mine", a=1).pk)).name == "Mine"


def test_there_is_one_default():
    configure("First"), configure("Second")
    assert [each.name for each in Configuration.objects.filter(is_default=True)] == ["Second"]


def test_with_no_live_server_a_run_waits_and_says_so():
    add_items(10)
    run = add_one()
    assert "no live server" in summarise(find_run(run.pk)).model_dump()["notes"][0]
    assert summarise(work(run)).model_dump()["notes"] == []


def test_a_server_without_the_component_gets_none_of_its_tasks():
    add_server("bare", offers=[])
    add_items(3000)
    run = work(add_one())
    assert summarise(run).model_dump()["notes"] == [
        "Waiting for a server that has the component add_one."
    ]
    add_server("able")
    assert {task["server"] for task in summarise(work(run)).model_dump()["tasks"]} == {"able"}


def test_a_run_that_ends_while_it_is_looked_at_is_not_said_to_wait():
    add_server("able")
    run = distribute_data(Request("add_one"))
    as_read_before = Run.objects.get(pk=run.pk)
    assert work(run).state == "succeeded"
    assert as_read_before.is_working
    assert why_waiting(as_read_before) == ""


def test_the_same_key_starts_one_run():
    assert distribute_data(Request("add_one"), key="k") == distribute_data(
        Request("add_one"), key="k"
    )
    assert Run.objects.count() == 1


def test_a_viewer_cannot_start_a_run(user_in):
    with pytest.raises(PermissionDenied):
        distribute_data(Request("add_one"), user_in("Viewer"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"component": "add_on"}, "Did you mean “add_one”"),
        ({"component": "add_one", "parameters": {"slep": 1}}, "Unknown parameter “slep”"),
        ({"component": "add_one", "parameters": {"broken": "perhaps"}}, "neither true nor false"),
        ({"component": "add_one", "priorty": "low"}, "Did you mean “priority”"),
        ({"component": "add_one", "chunk_size": 0}, "chunk_size must be from 1"),
        ({"component": "add_one", "chunk_size": "9"}, "must be a whole number"),
        ({"component": "add_one", "object_types": ["A"]}, "takes no object types"),
        ({"component": "add_one", "configuration": "\udce9"}, "not UTF-8"),
        ({"component": "add_one", "parameters": {"slow_server": "\0"}}, "holds a NUL"),
        ({"parameters": {}}, "component is missing"),
        ({"component": "add_one", "rate_limt": None}, "Did you mean “rate_limit”"),
        ({"component": "add_one", "object_types": [{"name": "A", "wher": None}]}, "mean “where”"),
        ({"component": "add_one", "parameters": {1: 2}}, "name of each parameter must be text"),
        ({"component": "add_one", 5: 1}, "Unknown key “5”"),
        ({"component": "add_one", "chunk_size": float("nan")}, "must be a whole number"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(data, message):
    with pytest.raises(Refusal, match=message):
        distribute_data(Request.load(data))
    assert not Run.objects.exists()


def test_a_chunk_costs_the_same_queries_whatever_its_size():
    server = add_server("local", slots=9)
    configure(local=1)
    add_items(2000)

    def queries(size):
        run = add_one({"chunk_size": size}, below=size + 1)
        work_once(server)
        with CaptureQueriesContext(connection) as captured:
            work_once(server)
        assert Chunk.objects.filter(step__run=work(run)).count() == 1
        return sum("engine_server" not in query["sql"] for query in captured)

    assert queries(10) == queries(2000)


def test_a_rate_limit_cuts_chunks_as_they_come_up_and_lifting_it_restores_them(monkeypatch):
    add_items(100)
    run = add_one({"rate_limit": 7, "chunk_size": 100})
    booked = rate_limit.book_rate

    def book_then_lift(*arguments):
        control.tune(run.pk, rate_limit=0)
        return booked(*arguments)

    monkeypatch.setattr(rate_limit, "book_rate", book_then_lift)
    assert (work(run).state, values()) == ("succeeded", {1: 100})
    assert [each.size for each in Chunk.objects.order_by("position")] == [7, 93]
