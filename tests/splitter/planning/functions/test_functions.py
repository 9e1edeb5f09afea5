import pytest

from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.planning.models import Characteristic, Lock
from tests.splitter.planning.support import (
    BY_ACCOUNT,
    COPY,
    CUBE,
    DOUBLE,
    define,
    facts,
    perform,
    put,
    set_up,
    start,
)
from tests.support.work import assert_invariants, work

pytestmark = pytest.mark.django_db

SPREAD = {"type": "distribute", "over": "month"}


@pytest.mark.parametrize(
    ("amount", "keys", "expected"),
    [
        ("100", {"Jan": 1, "Feb": 1, "Apr": 1}, "a,1,Apr,33.33 a,1,Feb,33.33 a,1,Jan,33.34"),
        ("-100", {"x": 1, "y": 1, "z": 1}, "a,1,x,-33.34 a,1,y,-33.33 a,1,z,-33.33"),
        ("0.05", {"x": 0, "y": 7, "z": 3}, "a,1,y,0.04 a,1,z,0.01"),
    ],
)
def test_a_distribution_keeps_the_total_to_the_cent(amount, keys, expected):
    set_up(f"a,1,#,{amount}")
    perform(SPREAD | {"keys": keys})
    assert facts() == expected
    assert_invariants()


def test_an_amount_without_reference_data_stays_and_is_counted():
    set_up("a,2,#,10 b,2,#,5 a,1,10,1 a,1,9,1 a,1,8,1")
    run = perform(SPREAD | {"reference": {"version": 1}}, filter={"version": 2})
    assert facts().endswith("a,2,10,3.33 a,2,8,3.34 a,2,9,3.33 b,2,#,5.00")
    assert run.counters()["amounts_without_reference"] == 1


def test_a_copy_replaces_its_target_within_the_filter_only():
    set_up("a,1,x,1 b,1,x,2 a,2,y,3 b,2,y,4")
    perform(COPY | {"to": {"version": [2, 3]}}, filter={"account": "a", "version": 2}, **BY_ACCOUNT)
    assert facts() == "a,1,x,1.00 a,2,x,1.00 b,1,x,2.00 b,2,y,4.00"


def test_a_level_reads_sums_and_writes_its_differences_to_unassigned():
    set_up("a,1,x,0.01 a,1,y,0.02", level=["account", "version"])
    perform({"type": "revalue", "percent": {"amount": 50}})
    assert facts() == "a,1,#,0.02 a,1,x,0.01 a,1,y,0.02"
    assert "#" in Characteristic.find("month").values


def test_several_key_figures():
    set_up(key_figures=[{"name": "amount"}, {"name": "head count", "decimals": 0}])
    put("a,1,#,9,0 a,1,x,0,1 a,1,y,1,2", "account,version,month,amount,head_count")
    perform(SPREAD | {"key_figures": ["amount"], "reference_figure": "head count"})
    assert facts() == "a,1,x,3.00,1 a,1,y,7.00,2"
    perform(COPY | {"key_figures": ["head count"]})
    assert facts().endswith("a,2,x,0.00,1 a,2,y,0.00,2")
    perform({"type": "formula", "formula": {"amount": '"head count"', "head count": "amount / 2"}})
    assert facts() == "a,1,x,1.00,2 a,1,y,2.00,4 a,2,x,1.00,0 a,2,y,2.00,0"
    perform({"type": "delete", "key_figures": ["amount"]})
    assert facts() == "a,1,x,0.00,2 a,1,y,0.00,4"


def test_values_stay_text():
    value = "%s'\\{x}$y"
    set_up(f"{value},1,x,1 b,1,x,1")
    perform(COPY | {"to": {"version": value}}, filter={"account": "!b"}, **BY_ACCOUNT)
    assert f"{value},{value},x,1.00" in facts() and len(facts().split()) == 3


@pytest.fixture
def multiprovider():
    coarse = {"name": "Coarse", "characteristics": ["version", "month"]}
    config_file.apply(
        {
            "cubes": [CUBE, CUBE | {"name": "Actuals", "real_time": False}, CUBE | coarse],
            "multiproviders": [{"name": "All", "cubes": ["Actuals", "Plan", "Coarse"]}],
            "aggregation_levels": [{"name": "Level", "provider": "All"}],
        }
    )
    put("a,1,x,1 b,1,x,2", cube="Actuals")


@pytest.mark.parametrize("whole", [False, True])
def test_a_multiprovider_reads_every_cube_and_writes_the_real_time_ones(multiprovider, whole):
    automatic = {"packaging": "automatic", "packages": 2}
    define(
        (
            {"type": "copy", "from": {"cube": "Actuals"}, "to": {"cube": ["Plan", "Coarse"]}},
            automatic,
        ),
        (DOUBLE, BY_ACCOUNT),
        (
            {"type": "repost", "from": {"cube": "Coarse"}, "to": {"cube": "Plan"}},
            automatic,
        ),
    )
    assert work(start(without_packaging=whole)).state == "succeeded"
    assert facts("Actuals") == "a,1,x,1.00 b,1,x,2.00"
    assert (facts(), facts("Coarse")) == ("#,1,x,6.00 a,1,x,2.00 b,1,x,4.00", "")
    assert_invariants()


@pytest.mark.parametrize(
    ("function", "step", "message"),
    [
        (DOUBLE, {"filter": {"cube": "Actuals"}}, "No real-time cube"),
        (DOUBLE, {"filter": {"cube": "Plans"}}, "Did you mean “Plan”"),
        ({"type": "repost", "from": {"cube": "Actuals"}, "to": {"cube": "Plan"}}, {}, "read-only"),
        (COPY, {"filter": {"version": 3}}, "target “2” in version lies outside the filter"),
        (COPY | {"type": "repost"}, {"filter": {"version": 2}}, "source, which in version lies"),
        (COPY | {"from": {"version": "1..3"}}, {}, "overlap"),
        (COPY | {"to": {"version": "2..3"}}, {}, "not a range"),
        (COPY | {"to": {"month": "x"}}, {}, "same characteristics"),
        (COPY | {"percent": {"amount": 1}}, {}, "takes no “percent”"),
        (COPY, BY_ACCOUNT | {"characteristic": "version"}, "changes it. Permitted: account, month"),
        (DOUBLE | {"percent": {"amount": "lots"}}, {}, "“lots” is not a number"),
        (DOUBLE, {"filter": {"month": "9..1"}}, "ends before it begins"),
        (DOUBLE, {"filter": {"month": []}}, "has no value"),
        (DOUBLE, {"filter": {"mnth": 1}}, "Did you mean “month”"),
        (DOUBLE, {"input_template": "Both"}, "either a function or an input template"),
        (SPREAD, {}, "Give either"),
        (SPREAD | {"keys": {"x": -1, "y": 2}}, {}, "negative"),
        (SPREAD | {"keys": {"x": 1}}, {"filter": {"month": "#"}}, "outside the filter"),
    ],
)
def test_what_cannot_be_carried_out_is_refused(multiprovider, function, step, message):
    with pytest.raises(Refusal, match=message):
        define((function, step))


def test_variables():
    set_up("a,1,x,10 b,1,x,10")
    define(
        (
            {"type": "formula", "formula": {"amount": "amount -$cut"}},
            {"filter": {"account": "$who"}},
        )
    )
    config_file.apply({"variants": [{"name": "Half", "values": {"who": "a", "spare": 1}}]})
    for given, message in [
        ({"variant": "Half"}, "Half gives no value for \\$cut"),
        ({"variant": "Half", "values": {"cut": [1, 2]}}, "single value"),
        ({"variant": "Half", "values": {"cutt": 1}}, "Unknown variable"),
        ({"variant": "Halve"}, "Did you mean “Half”"),
    ]:
        with pytest.raises(Refusal, match=message):
            start(**given)
    assert not Lock.objects.exists()
    work(start(variant="Half", values={"cut": -1.5}))
    assert facts() == "a,1,x,11.50 b,1,x,10.00"
