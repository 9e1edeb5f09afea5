"""Packaged, unpackaged and a plain calculation agree, for every function. Undo reverts each."""

from decimal import Decimal
from fractions import Fraction

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from splitter.engine.start import undo_run
from splitter.planning.invariants import unlisted_values
from splitter.planning.models import AggregationLevel
from tests.splitter.planning import plain
from tests.splitter.planning.support import NAMES, define, facts, put, set_up, start
from tests.support.work import work

pytestmark = pytest.mark.django_db

VALUES = ["#", "1", "2", "3"]
amounts = st.integers(-300, 300) | st.integers(-(10**18), 10**18)
RESTRICTIONS = {
    "account": {"!1": ["#", "2", "3"], "1..2": ["1", "2"]},
    "version": {"!3": ["#", "1", "2", "9"]},
    "month": {"!3": ["#", "1", "2"]},
}
sources = st.sampled_from([["1"], ["#"], ["#", "1"]])
FUNCTIONS = {
    "copy": {
        "from": st.sampled_from([["1"], ["3"], ["#", "1"]]).map(lambda each: {"version": each}),
        "to": st.sampled_from([["2"], ["9"], ["2", "9"]]).map(lambda each: {"version": each}),
    },
    "repost": {
        "from": sources.map(lambda each: {"version": each}),
        "to": st.sampled_from([["2"], ["9"]]).map(lambda each: {"version": each}),
    },
    "revalue": {"percent": st.sampled_from(["3.5", "-50", "0.001"]).map(lambda p: {"amount": p})},
    "delete": {},
    "formula": {"formula": st.sampled_from([*plain.FORMULAS]).map(lambda text: {"amount": text})},
    "distribute by keys": {
        "over": st.just("month"),
        "from": sources.map(lambda each: {"month": each}),
        "keys": st.fixed_dictionaries({"2": st.integers(0, 7), "1": st.integers(1, 7)}),
    },
    "distribute by reference": {
        "over": st.just("month"),
        "from": sources.map(lambda each: {"month": each}),
        "reference": st.sampled_from(["1", "3"]).map(lambda each: {"version": each}),
    },
}
PACKAGINGS = ["2 packages", "1 per account", "2 per account from cubes"]


@pytest.fixture
def cube():
    set_up()


@pytest.mark.long
@pytest.mark.parametrize("kind", FUNCTIONS)
@settings(max_examples=10)
@given(data=st.data(), chance=st.randoms(use_true_random=True))
def test_all_three_agree(cube, kind, data, chance):
    function = {"type": kind.split()[0], **data.draw(st.fixed_dictionaries(FUNCTIONS[kind]))}
    needed = {"account", *function.get("from", ()), *function.get("reference", ())}
    level = [name for name in NAMES if name in needed or chance.random() < 0.5]
    written = {
        name: chance.choice([*RESTRICTIONS[name]]) for name in level if chance.random() < 0.4
    }
    cells = [(a, v, m) for a in VALUES for v in VALUES for m in VALUES]
    drawn = data.draw(st.lists(amounts, min_size=5, max_size=5))
    cents = {cell: chance.choice(drawn) + n for n, cell in enumerate(chance.sample(cells, 40))}

    with transaction.atomic():
        AggregationLevel.objects.update(characteristics=level)
        put(
            " ".join(f"{','.join(cell)},{Decimal(each).scaleb(-2)}" for cell, each in cents.items())
        )
        define((function, {"filter": written}))
        results, original = [], facts()
        for how in ({"without_packaging": True}, {"packaging": {"10": chance.choice(PACKAGINGS)}}):
            with transaction.atomic():
                run = work(start(**how))
                assert run.state == "succeeded"
                results.append(facts())
                assert list(unlisted_values()) == []
                assert work(undo_run(run)).counters()["changed_since"] == 0
                assert facts() == original
                assert list(unlisted_values()) == []
                transaction.set_rollback(True)
        transaction.set_rollback(True)

    assert results[0] == results[1]
    stored = {
        tuple(row[:3]): Fraction(row[3]) for row in (r.split(",") for r in results[0].split())
    }
    admitted = {name: RESTRICTIONS[name][term] for name, term in written.items()}
    before = {cell: each * plain.CENT for cell, each in cents.items()}
    expected = plain.calculate(before, level, function, admitted)
    assert {cell: amount for cell, amount in stored.items() if amount} == expected
