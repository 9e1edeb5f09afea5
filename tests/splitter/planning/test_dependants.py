"""An edit of the model must not break what depends on it."""

import pytest
from django.forms import model_to_dict

from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.planning.models import AggregationLevel, Cube, Multiprovider, Sequence, Variant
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


@pytest.fixture
def growth():
    define(({"type": "revalue", "percent": {"amount": "$by"}}, {}), name="Grow")
    parameters = {"sequence": "Grow", "variant": "V", "packaging": {"10": "4 packages"}}
    job = {"name": "Nightly", "component": "planning", "parameters": parameters}
    config_file.apply({"variants": [{"name": "V", "values": {"by": "2"}}], "jobs": [job]})


def test_a_jobs_variables_keep_their_values(growth):
    variants = {"variants": [{"name": "V", "values": {"rate": "2"}}]}
    functions = {"planning_functions": [{"name": "Grow 1", "percent": {"amount": "$rate"}}]}
    for half in (variants, functions):
        with pytest.raises(Refusal, match="break the job Nightly: The variant V gives no value"):
            config_file.apply(half)
    assert config_file.apply(variants | functions)["updated"] == 2


@pytest.mark.parametrize(
    ("inputs", "broken"),
    [
        ({"inputs": {"without_packaging": "boolean"}}, "the job Nightly"),
        (
            {
                "inputs": {"values": "text"},
                "schedule": "0 2 * * *",
                "schedule_inputs": {"values": "by: 3"},
            },
            "the schedule of the job Nightly",
        ),
    ],
)
def test_so_do_those_of_a_job_with_inputs(growth, inputs, broken):
    config_file.apply({"jobs": [{"name": "Nightly", **inputs}]})
    functions = {"planning_functions": [{"name": "Grow 1", "percent": {"amount": "$rate"}}]}
    with pytest.raises(Refusal, match=f"break {broken}"):
        config_file.apply(functions)


def test_what_a_job_names_cannot_be_deleted(growth, administrator):
    for row in (Variant.find("V"), Sequence.find("Grow")):
        address = f"/planning/{row._meta.model_name}/"
        chosen = {"action": "delete_selected", "_selected_action": row.pk, "post": "yes"}
        for page in (address, f"{address}{row.pk}/delete/"):
            assert "break the job Nightly" in administrator.post(page, chosen).text
        row.refresh_from_db()
    unused = Variant.objects.create(name="Unused")
    administrator.post(f"/planning/variant/{unused.pk}/delete/", {"post": "yes"})
    assert Variant.names() == ["V"]


def test_a_step_that_a_job_names_keeps_its_number(growth, administrator):
    sequence = Sequence.find("Grow")
    step = sequence.steps.get()

    def save(*numbers):
        data = {"name": "Grow", "steps-TOTAL_FORMS": len(numbers), "steps-INITIAL_FORMS": 1}
        for place, number in enumerate(numbers):
            fields = model_to_dict(step, exclude=["id", "filter"]) | {"number": number}
            data |= {f"steps-{place}-{name}": value for name, value in fields.items()}
        address = f"/planning/sequence/{sequence.pk}/change/"
        return administrator.post(address, data | {"steps-0-id": step.pk})

    assert "break the job Nightly" in save(30).text
    assert save(10, 30).status_code == 302
    assert [each.number for each in sequence.steps.all()] == [10, 30]
