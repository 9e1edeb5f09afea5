import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.kit.config import config_file
from console.kit.models import Notification
from console.kit.refusal import Refusal
from splitter.engine.agents import start_what_is_due
from splitter.engine.models import Chain, Job, Run
from splitter.engine.routines import chains
from splitter.engine.rules import chain_graph
from splitter.engine.rules.chain_graph import Node
from splitter.engine.runs import control
from tests.support.counting.models import Item
from tests.support.work import add_items, values, work

JOBS = [
    {"name": "Add", "component": "add_one", "notify": "never"},
    {"name": "Nothing", "component": "add_one", "parameters": {"below": 1}},
    {"name": "Broken", "component": "add_one", "parameters": {"broken": True}, "notify": "never"},
]


def start(*processes):
    add_items(100)
    config_file.apply({"jobs": JOBS, "chains": [{"name": "C", "processes": list(processes)}]})
    return chains.start(Chain.objects.get()).pk


def process(name, job="Nothing", **links):
    return {"name": name, "job": job, **links}


def finish(pk):
    while (summary := chains.summarise(pk))["state"] == "running":
        work(Run.objects.first())
        start_what_is_due("a")
    return summary["state"], {each["name"]: each["state"] for each in summary["processes"]}


def test_links_on_success_on_error_and_always(db):
    pk = start(
        process("join", on_success=["good"], always=["bad"]),
        process("good"),
        process("bad", "Broken"),
        process("next", on_success=["bad"]),
        process("beyond", always=["next"]),
        process("handler", on_error=["bad", "good"], wait_for="any"),
        process("first", always=["good", "bad"], wait_for="any"),
    )
    state, states = finish(pk)
    assert (state, states.pop("bad")) == ("failed", "failed")
    assert (states.pop("next"), states.pop("beyond")) == ("skipped", "skipped")
    assert (set(states.values()), Run.objects.count()) == ({"succeeded"}, 5)
    assert (Notification.objects.get().subject, Notification.objects.get().body) == (
        "The chain C has failed",
        "Failed: bad.",
    )


@pytest.mark.parametrize("remedy", ["mend the row", "correct the job", "retry by hand"])
def test_a_restart_goes_on_from_the_process_that_failed_and_repeats_no_row(db, remedy):
    pk = start(
        process("1", "Add"),
        process("2", "Add", on_success=["1"]),
        process("3", "Add", on_success=["2"]),
    )
    Item.objects.filter(pk=7).update(ceiling=1)
    assert finish(pk) == ("failed", {"1": "succeeded", "2": "failed", "3": "skipped"})
    Item.objects.update(ceiling=9)
    if remedy == "correct the job":
        Job.objects.update(chunk_size=7)
    if remedy == "retry by hand":
        control.retry(Run.objects.first().pk), work(Run.objects.first())
    chains.restart(pk)
    assert (finish(pk)[0], values()) == ("succeeded", {3: 100})
    with pytest.raises(Refusal, match="it is succeeded"):
        chains.restart(pk)


def test_a_cancelled_chain_starts_nothing_more_and_can_be_restarted(db):
    pk = start(process("1", "Add"), process("2", "Add", always=["1"]))
    chains.cancel(pk)
    assert finish(pk) == ("cancelled", {"1": "cancelled", "2": "cancelled"})
    assert Run.objects.get().state == "cancelled"
    chains.restart(pk)
    assert (finish(pk)[0], values()) == ("succeeded", {2: 100})


def test_a_process_that_cannot_start_has_failed(db):
    pk = start(process("1"), process("2", "Add", on_success=["1"]), process("3", on_error=["2"]))
    Job.objects.filter(name="Add").update(component="uninstalled")
    assert finish(pk)[1] == {"1": "succeeded", "2": "failed", "3": "succeeded"}
    assert "Unknown component" in chains.summarise(pk)["processes"][1]["error"]


@pytest.mark.parametrize(
    ("processes", "message"),
    [
        ([process("a", always=["b"]), process("b", on_error=["a"])], "cycle: a → b → a"),
        ([process("a", always=["a"])], "cycle"),
        ([process("load"), process("b", always=["lod"])], "Did you mean “load”"),
        ([{"job": "Add"}, {"job": "Add"}], "Two processes are called “Add”"),
    ],
)
def test_a_graph_that_is_no_chain_is_refused(db, processes, message):
    with pytest.raises(Refusal, match=message):
        start(*processes)


def test_the_form_refuses_a_cycle_and_the_pages_draw_the_graph(administrator):
    pk = start(process("<i>a"), process("b", on_error=["<i>a"]))
    for url in (f"/chain-runs/{pk}/", Chain.objects.get().get_absolute_url()):
        text = administrator.get(url).text
        assert "&lt;i&gt;a</text>" in text and "on error</text>" in text
    row = {"job": Job.objects.first().pk, "name": "x", "always": "x", "wait_for": "all"}
    data = {f"processes-0-{name}": value for name, value in row.items()}
    data |= {
        "name": "New",
        "notify": "badly",
        "processes-TOTAL_FORMS": 1,
        "processes-INITIAL_FORMS": 0,
    }
    assert "cycle: x → x" in administrator.post("/engine/chain/add/", data).text
    assert administrator.post(
        "/engine/chain/add/", {**data, "processes-0-always": ""}
    ).url.startswith("/chains/")


@given(st.data())
def test_in_any_graph_the_order_of_endings_changes_nothing(data):
    nodes = []
    for number in range(6):
        names = data.draw(st.sets(st.sampled_from([each.name for each in nodes]))) if nodes else []
        links = [
            (name, data.draw(st.sampled_from([*chain_graph.FIRES_ON]))) for name in sorted(names)
        ]
        nodes.append(Node(str(number), links, data.draw(st.sampled_from(["all", "any"]))))
    ends = {node.name: data.draw(st.sampled_from(["succeeded", "failed"])) for node in nodes}

    def play(choose):
        states = dict.fromkeys(ends, "waiting")
        while True:
            for node in nodes:
                if states[node.name] == "waiting":
                    verdict = chain_graph.verdict(node, states)
                    states[node.name] = {"start": "running", "skip": "skipped"}.get(
                        verdict, "waiting"
                    )
            if not (running := [name for name in states if states[name] == "running"]):
                return states
            ending = choose(running)
            states[ending] = ends[ending]

    final = play(min)
    assert final == play(lambda running: data.draw(st.sampled_from(running)))
    assert "waiting" not in final.values()
