"""Reporting mode and undo."""

import pytest

from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.assignment.runs import undo
from splitter.engine.runs.summary import summarise
from splitter.engine.start import distribute_data
from tests.splitter.assignment.support import assign, owners, rule, set_up, start
from tests.support.work import assert_invariants, exported, load, work


@pytest.fixture(autouse=True)
def moved_from_old_to_new(db):
    set_up("id\n1\n2\n3", rule("R", "old"), people={"new": {}, "boss": {}})
    assign(where="id < 3")
    config_file.apply({"assignment_rules": [rule("R", "new")]})
    yield
    assert_invariants()


def revert(run):
    return work(distribute_data(undo.request_for(run)))


def test_reporting_mode_changes_nothing_and_shows_what_would(client_in):
    before = exported("assignments")
    run = assign(reporting_mode="yes")
    assert exported("assignments") == before
    changes = [
        (row["id"], row["person"], row["change"]) for row in exported("assignment-changes", run)
    ]
    assert changes[:2] == [("1", "old", "removed"), ("1", "new", "added")] and len(changes) == 5
    by_person = client_in("Viewer").get(f"/runs/{run.pk}/changes/?format=csv")
    assert by_person.getvalue().decode("utf-8-sig").split() == [
        "person,gains,loses,net",
        "new,3,0,3",
        "old,0,2,-2",
    ]


def test_undo_restores_what_the_run_replaced():
    before = exported("assignments")
    run = assign()
    assert revert(run).counters() == {"restored": 3, "changed_since": 0}
    assert exported("assignments") == before
    assert revert(run).counters()["already_as_before"] == 3


def test_undo_lists_the_records_that_have_changed_since():
    run = assign()
    load("assignments", "object_type,id,person,manual\nThing,2,boss,true")
    reverted = revert(run)
    assert owners() == {"1": "old", "2": "new boss"}
    assert exported("failures", reverted) == [
        {"id": "2", "error": "Its assignees have changed since."}
    ]
    assert summarise(reverted).model_dump()["notes"] == ["Not restored (1): 2."]


def test_a_report_or_an_unfinished_run_cannot_be_undone():
    with pytest.raises(Refusal, match="reporting mode"):
        revert(assign(reporting_mode=True))
    with pytest.raises(Refusal, match="Let it end"):
        revert(start())
