"""A run's percentage never drops when its next step is staged."""

import pytest

from splitter.engine.request import Request, Target
from splitter.engine.runs.summary import find_run
from splitter.engine.start import distribute_data
from splitter.planning import demo
from tests.splitter.assignment.support import rule, set_up
from tests.splitter.history.support import criteria, orders, trigger
from tests.splitter.planning.support import start
from tests.support.work import add_server, load, work_once

pytestmark = pytest.mark.django_db


def percents(run):
    """Each change, task by task."""
    server, seen = add_server("local", slots=1), [0]
    while work_once(server):
        seen += {find_run(run.pk).percent} - {seen[-1]}
    return seen


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["Thing", "Other"], [0, 50, 100]), (["Other", "Thing"], [0, 50, 75, 100])],
)
def test_object_types(names, expected):
    set_up("id\n1", rule("All", "ann"))
    load("records", "id\n1\n2\n3", set={"object_type": "Other"})
    request = Request("assignment", object_types=[Target(name) for name in names])
    assert percents(distribute_data(request)) == expected


def test_planning_steps():
    demo.load([])
    assert percents(start("Sales plan", variant="Cautious")) == [0, 50, 100]


def test_history_rounds():
    orders()
    criteria(batch_size=1, num_batches_to_buffer=1, records_to_buffer=1)
    assert percents(trigger()) == [0, 25, 50, 75, 100]
