import pytest
import tomli_w
from auditlog.models import LogEntry
from django.db import transaction

from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.planning import demo
from splitter.planning.models import Characteristic
from tests.splitter.planning.support import NAMES, facts, set_up, start
from tests.support.work import apply, assert_invariants, work

pytestmark = pytest.mark.django_db

MORE = """
[[cubes]]
name = "Archive"
real_time = false
characteristics = ["product", "year"]
key_figures = [{ name = "revenue", decimals = 2 }]

[[multiproviders]]
name = "Both"
cubes = ["Sample sales", "Archive"]

[[aggregation_levels]]
name = "Yearly"
provider = "Both"
characteristics = ["product", "quarter"]

[[planning_functions]]
name = "Spread"
aggregation_level = "Yearly"
type = "distribute"
over = "quarter"
keys = { Q4 = 0.5, Q1 = "$first" }

[[planning_sequences]]
name = "Spread"
steps = [{ number = 7, function = "Spread", filter = { product = ["P01..P09", "!a, b"] } }]

[[variants]]
name = "Mine"
user = "someone"
values = { first = 1.25 }
"""


def test_a_dump_applies_to_an_empty_installation_and_dumps_the_same():
    with transaction.atomic():
        demo.load([])
        apply(MORE)
        first = tomli_w.dumps(config_file.dump())
        transaction.set_rollback(True)
    apply(first)
    assert tomli_w.dumps(config_file.dump()) == first
    entries = LogEntry.objects.count()
    assert apply(first)["updated"] == 0 and LogEntry.objects.count() == entries
    assert config_file.dump()["planning_functions"][1]["keys"] == ["Q4: 0.5", "Q1: $first"]


def test_the_sample_runs():
    demo.load([])
    assert work(start("Sales plan", variant="Cautious")).done == 8


def test_a_cube_with_facts_can_grow():
    set_up("a,1,x,1")
    figures = [{"name": "amount", "decimals": 3}, {"name": "units", "decimals": 0}]
    set_up(characteristics=["year", *NAMES], key_figures=figures)
    assert facts() == "#,a,1,x,1.000,0"
    assert_invariants()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"characteristics": NAMES[:2]}, "holds facts, so “month” can neither go"),
        ({"key_figures": [{"name": "amount", "decimals": 1}]}, "nor lose decimals"),
        ({"key_figures": [{"name": "amount", "decimals": 9}]}, "0 to 8 decimals"),
        ({"key_figures": [{"nam": "amount"}]}, "Write each as"),
        ({"characteristics": [*NAMES, "Amount"]}, "cannot be told from"),
        ({"characteristics": [*NAMES, "cube"]}, "reserved"),
        ({"characteristics": [*NAMES, 'a"b']}, "must begin with a letter"),
        ({"characteristics": [f"c{n}" for n in range(17)]}, "at most 16"),
        ({"lock_relevant": ["acount"]}, "Did you mean “account”"),
    ],
)
def test_a_wrong_cube_is_refused(change, message):
    set_up("a,1,x,1")
    with pytest.raises(Refusal, match=message):
        set_up(**change)


def test_master_data_keeps_the_values_that_facts_have():
    set_up("a,10,x,1")
    for values, expected in [("[9, 2]", ["2", "9", "10"]), ("[2]", ["2", "10"])]:
        apply(f'[[characteristics]]\nname = "version"\nvalues = {values}')
        assert Characteristic.find("version").values == expected
    assert apply('[[characteristics]]\nname = "version"\nvalues = [2]')["unchanged"] == 1
