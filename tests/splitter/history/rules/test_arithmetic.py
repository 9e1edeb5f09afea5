import re
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as some

from splitter.history.rules import months
from splitter.history.rules.batching import Sizes, cut
from splitter.history.rules.scope import Scope

month = some.sampled_from(list(months.between(201010, 201203)))
scopes = some.builds(
    lambda enterprise, colony, ends: Scope(enterprise, colony, min(ends), max(ends)),
    some.sampled_from("AB"),
    some.sampled_from(["", "east", "west"]),
    some.tuples(month, month),
)


def test_a_year_alone_takes_the_default_month():
    assert [months.parse("2011", 1), months.parse("2011", 12)] == [201101, 201112]
    assert months.parse("201103", 12) == 201103


@pytest.mark.parametrize("text", ["11", "20111", "201100", "201113", "2011-03", "٢٠١١", "2011\n"])
def test_anything_else_is_no_month(text):
    with pytest.raises(ValueError, match="yyyyMM"):
        months.parse(text, 1)


def test_what_the_defaults_mean():
    sizes = Sizes(500, 1000, 50_000)
    assert (sizes.round, sizes.queries, sizes.problems()) == (500_000, 10, {})


@given(some.integers(1, 10_000), some.integers(1, 100_000), some.integers(1, 100_000))
def test_taking_the_offered_values_leads_to_valid_sizes(batch, batches, buffer):
    sizes = Sizes(batch, batches, buffer)
    for field, name in [("records_to_buffer", "buffer"), ("num_batches_to_buffer", "batches")]:
        if problem := sizes.problems().get(field):
            offers = re.findall(r"[\d,]+", problem.partition("Nearest:")[2])
            tries = [replace(sizes, **{name: int(each.replace(",", ""))}) for each in offers]
            assert not any(field in each.problems() for each in tries)
            sizes = tries[0]
    assert sizes.problems() == {} and sizes.queries * sizes.buffer == sizes.round


@given(some.lists(some.sampled_from("abc"), max_size=60), some.integers(1, 5), some.integers(1, 20))
def test_batches_hold_each_key_once_and_the_colonies_take_turns(colonies, size, buffer):
    keys = range(len(colonies))
    ranges = [
        (colony, [key for key in keys[start : start + buffer] if colonies[key] == colony])
        for start in keys[::buffer]
        for colony in "abc"
    ]
    batches = cut(ranges, size, list)
    assert sorted(key for batch in batches for key in batch) == list(keys)
    seen, turns = Counter(), []
    for batch in batches:
        (colony,) = {colonies[key] for key in batch}
        assert batch == sorted(batch) and len(batch) <= size
        turns.append(seen[colony])
        seen[colony] += 1
    assert turns == sorted(turns)
    assert seen == {colony: -(-count // size) for colony, count in Counter(colonies).items()}


@given(scopes, scopes)
def test_criteria_overlap_just_where_both_take_an_order(one, other):
    both = [
        number
        for number in months.between(201001, 201212)
        for colony in ("east", "west")
        if one.enterprise == other.enterprise
        and one.covers(colony, number)
        and other.covers(colony, number)
    ]
    assert one.shared_months(other) == ((both[0], both[-1]) if both else None)
