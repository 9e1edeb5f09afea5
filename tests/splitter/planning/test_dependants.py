"""An edit of the model must not break what depends on it."""

import pytest

from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.planning.models import AggregationLevel, Cube, Multiprovider, Sequence
from tests.splitter.planning.support import BY_ACCOUNT, COPY, CUBE, define, set_up
from tests.support.work import apply

pytestmark = pytest.mark.django_db

FINER = {"key_figures": [{"name": "amount", "decimals": 3}]}


@pytest.fixture(autouse=True)
def model():
    set_up()
    config_file.apply(
        {
            "cubes": [CUBE | {"name": "Other", "characteristics": ["account", "year"]}],
            "multiproviders": [{"name": "Both", "cubes": ["Plan", "Other"]}],
            "aggregation_levels": [
                {"name": "Years", "provider": "Both", "characteristics": ["year"]}
            ],
        }
    )
    define((COPY, {"filter": {"version": 2}, **BY_ACCOUNT}))
    apply('jobs = [{ name = "J", component = "planning", parameters = { sequence = "Sequence" } }]')


@pytest.mark.parametrize(
    ("section", "entry", "broken"),
    [
        ("cubes", {"name": "Plan", **FINER}, "the multiprovider Both: “amount” must have the same"),
        ("cubes", {"name": "Other", "characteristics": ["account"]}, "the aggregation level Years"),
        ("cubes", {"name": "Plan", "lock_relevant": ["month"]}, "step 10 of the sequence Sequence"),
        ("cubes", {"name": "Plan", "real_time": False}, "step 10 of the sequence Sequence"),
        ("multiproviders", {"name": "Both", "cubes": ["Plan"]}, "the aggregation level Years"),
        (
            "aggregation_levels",
            {"name": "Level", "characteristics": ["account"]},
            "the function Sequence 1: Unknown characteristic “version”.* also break step 10",
        ),
        ("planning_functions", {"name": "Sequence 1", "to": {"version": 3}}, "step 10 of"),
    ],
)
def test_a_file_that_breaks_a_dependant_is_refused(section, entry, broken):
    before = config_file.dump()
    with pytest.raises(Refusal, match=f"would break {broken}"):
        config_file.apply({section: [entry]})
    assert config_file.dump() == before


def test_a_file_can_change_things_together():
    cubes = [{"name": name, **FINER} for name in ("Plan", "Other")]
    assert config_file.apply({"cubes": cubes})["updated"] == 2


def test_what_is_broken_already_stops_no_edit():
    AggregationLevel.objects.filter(name="Years").update(characteristics=["gone"])
    assert config_file.apply({"cubes": [{"name": "Other", "real_time": False}]})["updated"] == 1


def test_the_screens_refuse_too(administrator):
    def save(row, **fields):
        address = f"/planning/{row._meta.model_name}/{row.pk}/change/"
        return administrator.post(address, {"name": row.name, **fields})

    before = config_file.dump()
    other, level = Cube.find("Other"), AggregationLevel.find("Level")
    shape = {"characteristics": "account\nyear", "real_time": "on"}
    assert "break the multiprovider Both" in save(other, key_figures="amount: 3", **shape).text
    assert (
        "break the aggregation level Years" in save(Multiprovider.find("Both"), cubes="Plan").text
    )
    assert "break the function" in save(level, provider="Plan", characteristics="month").text
    steps = {"steps-TOTAL_FORMS": 0, "steps-INITIAL_FORMS": 0}
    assert "break the job J" in save(Sequence.objects.get(), name="Renamed", **steps).text
    assert config_file.dump() == before

    assert save(other, key_figures="amount: 2\nunits: 0", **shape).status_code == 302
    assert "units" in administrator.get("/facts/?provider=Both").text


def test_import_from_a_cubes_page_chooses_that_cube(administrator):
    for address in ["/facts/?provider=Other", f"/facts/{Cube.find('Other').pk}/"]:
        assert "?kind=plan-facts&amp;set-cube=Other" in administrator.get(address).text
