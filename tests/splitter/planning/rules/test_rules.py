"""The rules that need no database."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.kit.refusal import Refusal
from splitter.planning.rules import filters, formula, notation, packaging
from splitter.planning.rules.definition import Definition
from splitter.planning.rules.notation import Term
from splitter.planning.rules.packaging import Packaging
from splitter.planning.rules.shapes import Level, Shape

UNIVERSE = ["#", "a", "b", "c", *(str(each / 2).removesuffix(".0") for each in range(25))]
ends = st.lists(st.integers(0, 11), min_size=2, max_size=2).map(sorted)
terms = st.builds(
    str.__add__,
    st.sampled_from(["", "", "!"]),
    st.sampled_from([*UNIVERSE, "a..b"]) | ends.map(lambda pair: "{}..{}".format(*pair)),
)


def restriction(written, **variables):
    return filters.region(notation.parse({"x": written}), variables)["x"]


@pytest.mark.parametrize(
    ("written", "admitted"),
    [
        (["2..10", "!3"], "2 10"),
        (["!2", "!a"], "# 1 3 10 b"),
        ("a..b", "a b"),
        (["$many", "!$one"], "1 3 a"),
        ("$one..10", "2 3 10"),
        ("!$many", "# 10 b"),
    ],
)
def test_what_a_filter_admits(written, admitted):
    found = restriction(written, one="2", many=["1..3", "a"])
    assert found.among(["#", "1", "2", "3", "10", "a", "b"]) == admitted.split()


@given(st.lists(terms, min_size=1, max_size=3), st.lists(terms, min_size=1, max_size=3))
def test_filters_that_share_a_value_meet(one, other):
    one, other = restriction(one), restriction(other)
    assert one.meets(other) == other.meets(one)
    assert one.meets(other) or not one.among(other.among(UNIVERSE))


@pytest.mark.parametrize(
    ("one", "other"), [("1..5", "6..9"), ("!2", "2"), ("!1..9", "2..8"), ("1..5", "x")]
)
def test_disjoint_filters_do_not_meet(one, other):
    assert not restriction(one).meets(restriction(other))


@given(
    st.text('ab1 .;,:="!$#%\\', min_size=1, max_size=8).filter(lambda each: each == each.strip())
)
def test_any_value_can_be_written_and_read_back(value):
    written = {"x": [str(Term(value)), "other"], "y": str(Term(value))}
    assert notation.parse(notation.spell(written, ", ")) == written
    assert restriction(written["y"]).listed == [value]


@given(st.sets(st.integers().map(str), max_size=60), st.integers(1, 20))
def test_packages_are_neither_empty_nor_over_their_size(values, size):
    how = Packaging("configured", values_per_package=size)
    dealt = packaging.deal(values, how.count(len(values)))
    assert len(dealt) == math.ceil(len(values) / size)
    assert all(1 <= len(each) <= size for each in dealt)
    assert sorted(value for each in dealt for value in each) == sorted(values)
    assert dealt == packaging.deal(sorted(values, reverse=True), len(dealt))


def test_values_are_shuffled():
    assert packaging.deal("123456", 2) not in (
        [["1", "2", "3"], ["4", "5", "6"]],
        [["1", "3", "5"], ["2", "4", "6"]],
    )


@pytest.mark.parametrize(("packages", "chosen"), [(3, "a"), (4, "b"), (9, "c"), (50, "c")])
def test_the_proposal(packages, chosen):
    counts = {"a": 4, "b": 9, "c": 12, "d": 12}
    assert packaging.propose(counts, counts.get, packages) == chosen
    assert packaging.propose([], counts.get, packages) == ""


def test_permitted_characteristics_on_a_multiprovider():
    def permitted(obstacles):
        return "".join(sorted(name for name, why in obstacles.items() if not why))

    cubes = [
        Shape(1, "C1", False, list("ABCDE"), [], {}),
        Shape(2, "RC1", True, list("ABCDF"), list("ABDF"), {}),
        Shape(3, "RC2", True, list("ADEF"), list("AEF"), {}),
    ]
    level = Level([*"ABCDE", "cube"], cubes)
    assert permitted(packaging.obstacles(Level.whole(cubes, several=True))) == "ABEF"
    assert permitted(packaging.obstacles(level)) == "ABE"
    obstacles = Definition("copy", {"E": "1"}, {"E": "2"}).obstacles(level)
    assert permitted(obstacles) == "AB"
    assert obstacles["D"] == "it is not lock-relevant in the cube RC2"
    assert permitted(Definition("copy", {"cube": "RC1"}, {"cube": "RC2"}).obstacles(level)) == "A"
    assert (
        permitted(Definition("distribute", over="E", reference={"A": "1"}).obstacles(level)) == "B"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pg_sleep(1)", "is not a number that a formula can work out"),
        ("(SELECT 1)", "is not a number that"),
        ("'text'", "is not a number that"),
        ("1; 2", "one expression"),
        ("amount +", "not a valid formula"),
        ("amount--5", "hides what follows"),
        ("amonut * 2", "Did you mean “amount”"),
        ("IF(amount, 1, 2)", "is not a condition"),
        ("CASE WHEN amount > 0 THEN 1 END", "needs a value"),
        ("amount * $rate", "“1; DROP” in \\$rate is not a number"),
        ("(" * 400 + "1" + ")" * 400, "not a valid formula"),
        ("1+" * 600, "at most 1,000"),
    ],
    ids=lambda each: each[:20],
)
def test_a_formula_holds_only_what_is_allowed(text, message):
    with pytest.raises(Refusal, match=message):
        formula.translate(text, {"amount": "a"}, {"rate": '"1; DROP"'})
