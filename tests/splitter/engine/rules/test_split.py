from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitter.engine.rules.split import Candidate, Layout, Place, place, preview, split

ALIGN = Layout("Align", 1000, 500, [Place("a", 6), Place("b", 4)])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (0, []),
        (900, [("a", 900)]),
        (1000, [("a", 1000)]),
        (1001, [("a", 500), ("a", 501)]),
        (6023, [("a", 602)] * 6 + [("b", 602)] + [("b", 603)] * 3),
    ],
)
def test_the_worked_examples(rows, expected):
    assert split(rows, ALIGN, ALIGN.places) == expected


@given(
    rows=st.integers(1, 10**9) | st.integers(1, 3000),
    threshold=st.integers(0, 2000),
    minimum=st.integers(1, 2000),
    tasks=st.lists(st.integers(1, 20), min_size=1, max_size=5),
)
def test_any_split_is_whole_even_and_in_priority_order(rows, threshold, minimum, tasks):
    places = [Place(str(number), count) for number, count in enumerate(tasks)]
    shares = split(rows, Layout("", threshold, minimum), places)
    sizes = [share.planned for share in shares]
    assert sum(sizes) == rows
    assert sizes == sorted(sizes) and sizes[-1] - sizes[0] <= 1
    assert len(sizes) == (1 if rows <= threshold else max(1, min(sum(tasks), rows // minimum)))
    *full, last = Counter(share.server for share in shares).items()
    assert full == places[: len(full)]
    assert last[0] == places[len(full)].server and last[1] <= places[len(full)].tasks


def test_a_server_that_is_not_running_is_left_out():
    placement = place(ALIGN, [Candidate("a", 2, live=False), Candidate("b", 2)])
    assert placement.places == [("b", 4)]
    assert placement.notes == ["Server a is not running and is left out."]


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        (ALIGN, "No server of the configuration “Align” was found"),
        (Layout("Empty"), "is incorrect: it has no servers"),
        (Layout(problem="There is none."), "There is none."),
    ],
)
def test_without_a_usable_configuration_all_goes_as_one_batch(layout, reason):
    placement = place(layout, [Candidate("dead", 2, live=False), Candidate("c", 8)])
    assert split(10**6, layout, placement.places) == [("c", 10**6)]
    assert reason in placement.notes[0] and "one batch to c" in placement.notes[0]


def test_work_does_not_spill_from_drained_servers():
    servers = [Candidate("a", 2, drained=True), Candidate("b", 2, drained=True), Candidate("c", 2)]
    assert place(ALIGN, servers).places == ALIGN.places


def test_every_server_adds_the_unlisted_after_the_listed():
    layout = Layout("", places=[Place("b", 1)], every_server=True)
    assert place(layout, [Candidate("a", 3), Candidate("b", 2)]).places == [("b", 1), ("a", 3)]


def test_a_preview_takes_listed_servers_for_online():
    plan = preview(6023, ALIGN, [Candidate("a", 2, live=False)])
    assert [task["server"] for task in plan["tasks"]] == ["a"] * 6 + ["b"] * 4
    assert plan["notes"] == []
