from contextlib import suppress
from uuid import uuid4

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run
from splitter.engine.states import ENDED, TRANSITIONS, RunState
from tests.support.counting.models import Item
from tests.support.work import (
    add_items,
    add_one,
    add_server,
    assert_invariants,
    configure,
    values,
    work,
    work_once,
)

pytestmark = pytest.mark.django_db


def test_the_table_leads_everywhere_and_never_out_of_a_final_state():
    assert TRANSITIONS.keys() == set(RunState)
    sources = frozenset().union(*TRANSITIONS.values())
    assert set(RunState) - sources == {RunState.SUCCEEDED, RunState.CANCELLED}


@given(moves=st.lists(st.sampled_from(RunState), max_size=12))
@settings(max_examples=60)
def test_a_run_moves_by_the_table_alone(moves):
    run = add_one(name=uuid4().hex)
    stale = Run.objects.get(pk=run.pk)
    for state in moves:
        before = Run.objects.get(pk=run.pk).state
        stale.state = RunState.RUNNING
        allowed = before in TRANSITIONS[state]
        assert stale.move(state) == allowed
        run.refresh_from_db()
        assert run.state == (state if allowed else before)
        assert bool(run.ended_at) == (run.state in ENDED)


@pytest.mark.long
@given(actions=st.lists(st.sampled_from([*control.ACTIONS, "work", "work", "work"]), max_size=14))
@settings(max_examples=40)
def test_no_order_of_actions_misses_or_repeats_a_row(actions):
    with transaction.atomic():
        server = add_server("a")
        configure(a=3)
        add_items(30)
        Item.objects.filter(pk=12).update(ceiling=0)
        run = add_one({"chunk_size": 4})
        for action in actions:
            with suppress(Refusal):
                work_once(server) if action == "work" else control.ACTIONS[action](run.pk)
            assert values().keys() <= {0, 1}
            assert values().get(1, 0) == find_run(run.pk).done
            assert_invariants()
        Item.objects.update(ceiling=9)
        for action in ("resume", "retry"):
            with suppress(Refusal):
                control.ACTIONS[action](run.pk)
            run = work(run)
        given_up = run.state == "cancelled" or run.dismissed
        assert given_up or (run.state, values()) == ("succeeded", {1: 30})
        transaction.set_rollback(True)
