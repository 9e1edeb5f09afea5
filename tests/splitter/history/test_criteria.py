from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from console.kit import sql
from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from splitter.history.models import SyncCriteria
from splitter.history.runs import sync
from tests.splitter.history.support import criteria, trigger
from tests.support.cluster import eventually
from tests.support.work import configure

pytestmark = pytest.mark.django_db


def test_a_dump_has_the_defaults_and_applies_to_an_empty_installation():
    criteria(first=2010, last=201106, colony_id="east", configuration="All servers")
    dump = config_file.dump()
    defaults = {"action": "Get", "index_name": "Order", "batch_size": 500}
    defaults |= {"num_batches_to_buffer": 1000, "records_to_buffer": 50_000}
    assert defaults.items() < dump["sync_criteria"][0].items()
    SyncCriteria.objects.all().delete()
    assert config_file.apply(dump)["created"] == 1
    assert config_file.dump() == dump


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"enterprise_code": ""}, "enterprise_code: This field is required"),
        ({"save_index_name": ""}, "save_index_name: This field is required"),
        ({"save_index_name": "a,b*"}, "Start with a letter"),
        ({"first": ""}, "sync_from_year: This field is required"),
        ({"last": "201113"}, "sync_to_year: Write a year as yyyy"),
        ({"first": "201102", "last": "201101"}, "before SyncFromYear"),
        ({"action": "Put"}, "action"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 300}, "Nearest: 49,800 or 50,100"),
        ({"num_batches_to_buffer": 150}, "Nearest: 100 or 200"),
        ({"num_batches_to_buffer": 20_000}, "at most 5,000,000 .* Nearest: 10,000"),
    ],
)
def test_wrong_criteria_are_refused(wrong, message):
    with pytest.raises(Refusal, match=message):
        criteria(**wrong)


def test_overlapping_criteria_are_refused_naming_the_other():
    criteria("East", "2010", "201103", colony_id="east")
    criteria("West", "2010", "201103", colony_id="west")
    criteria("Other", enterprise_code="OTHER")
    criteria("Later", "201104", "2012")
    criteria("East", "2009", "201103")
    with pytest.raises(Refusal, match=r"overlaps with “East”.* in 2011-03\."):
        criteria("Later", "201103", "2012")


def test_of_two_overlapping_saves_at_once_the_later_is_refused(transactional_db):
    def save():
        try:
            criteria("Second")
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        with transaction.atomic():
            criteria("First")
            second = pool.submit(save)
            eventually(lambda: sql.fetch("SELECT 1 FROM pg_locks WHERE NOT granted"))
        with pytest.raises(Refusal, match="overlaps with “First”"):
            second.result()


def test_a_run_uses_the_criterias_configuration_unless_its_request_names_one():
    configure("Own", a=1)
    configure("Default", b=1)
    criteria(configuration="Own")
    run = trigger()
    run.refresh_from_db()
    assert run.layout.name == "Own"
    assert distribute_data(sync.request_for("All", "Default")).layout.name == "Default"
    with pytest.raises(Refusal, match="Did you mean “All”"):
        distribute_data(Request("history_mass_sync", parameters={"criteria": "Al"}))
