"""Work on records leaves alone what has stopped matching, and repeats nothing in a take-over."""

import pytest

from console.kit.refusal import Unconfirmed
from splitter.engine import component
from splitter.engine.request import Request, Target
from splitter.engine.runs import control, halting
from splitter.engine.start import distribute_data
from splitter.records.authoring import OnRecords
from splitter.records.models import ObjectType
from tests.splitter.assignment.support import owners, rule, set_up, start
from tests.support.work import add_server, chunk_by_chunk, exported, load, work


@pytest.fixture
def seen(db, monkeypatch):
    """The ids that the component `look` has been given."""
    ids = []

    class Look(OnRecords):
        name, chunk_size = "look", 1

        def work(self, rows):
            ids.extend(rows.records.values_list("key", flat=True))

    monkeypatch.setitem(component.registry, "look", Look())
    set_up("id,Country\na,France\nb,France\nc,France", rule("R", "ana"))
    return ids


def look(name="Thing", **request):
    targets = [Target(name, "Country = 'France'")]
    return distribute_data(Request("look", object_types=targets, **request))


def test_a_record_that_has_stopped_matching_is_left_alone(seen):
    runs = [look(), start(where="Country = 'France'")]
    chunk_by_chunk(add_server("a"), 2)
    load("records", "id,Country\nb,Spain", set={"object_type": "Thing"})
    for run in map(work, runs):
        assert run.counters()["no_longer_matched"] == 1
        assert [each["id"] for each in exported("failures", run)] == ["b"]
    assert (seen, owners()) == (["a", "c"], {"a": "ana", "c": "ana"})


def test_a_take_over_knows_a_renamed_object_type(seen, administrator):
    first = look()
    chunk_by_chunk(add_server("a"), 3)
    control.cancel(first.pk)
    ObjectType.objects.update(name="Item")
    second = work(look("Item", take_over=first.pk))
    assert (second.total, seen) == (1, ["a", "b", "c"])
    assert "3 of the 3 records" in administrator.get(f"/runs/{second.pk}/again/").text


def test_an_old_assignment_asks_before_it_puts_its_rules_over_a_later_ones(seen):
    old = start()
    chunk_by_chunk(add_server("a"), 1)
    halting.stop(old.pk, "It was stopped.")
    work(start())
    with pytest.raises(Unconfirmed, match="has since done 3 records"):
        control.retry(old.pk)
