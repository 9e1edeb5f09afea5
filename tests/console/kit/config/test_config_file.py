import pytest
from auditlog.models import LogEntry
from django.db import transaction

from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.assignment.models import Person
from splitter.engine.models import Job
from splitter.engine.preferences import FAILURE_LIMIT
from tests.support.work import apply, command

pytestmark = pytest.mark.django_db

EVERYTHING = """
[preferences]
RunFailureLimit = 7

[[configurations]]
name = "Mine"
is_default = true
servers = [{ server = "b", priority = 200, tasks = 4 }, { server = "a" }]

[[people]]
id = "ana"
max_load = 0
skills = { Language = ["German", "French"], Level = 3 }

[[object_types]]
name = "Account"
default_owner = "ana"
attributes = [{ name = "Revenue", type = "number" }, { name = "Since", type = "date" }]

[[assignment_rules]]
name = "Ünïcode \\"quoted\\""
object_type = "Account"
active_to = 2030-01-01
workload_weight = 0.25
criteria = [
  { field = "Revenue", min = 0.5, none_of = [7] },
  { field = "Since", max = 2026-01-31, required = false },
]
candidates = [{ person = "ana", score = -3 }]
"""


def dumped():
    return config_file.as_toml(config_file.dump())


def test_a_dump_applies_to_an_empty_installation_and_dumps_the_same():
    with transaction.atomic():
        apply(EVERYTHING)
        first = dumped()
        transaction.set_rollback(True)
    assert "ana" not in dumped()
    apply(first)
    assert dumped() == first
    rule = config_file.dump()["assignment_rules"][0]
    assert rule["criteria"][1] == {
        "field": "Since",
        "max": "2026-01-31",
        "required": False,
        "score": 0,
    }


def test_a_dump_keeps_the_characters_that_reading_tidies():
    name = "no\xa0break, e\u0301 \\\xa0 😀"
    Person.objects.create(key="é", name=name, skills={"a\xa0b": "c"})
    assert apply(dumped())["updated"] == 0
    assert (Person.objects.get().name, Person.objects.get().skills) == (name, {"a\xa0b": "c"})


def test_a_job_with_a_parameter_left_unanswered_is_dumped():
    request = {"component": "assignment", "object_types": ["Account"]}
    Job.objects.create(name="a", parameters={"rule_group": None}, **request)
    assert 'rule_group = ""' in dumped()
    assert apply(dumped()) == {"created": 0, "updated": 0, "unchanged": 2}


def test_applying_twice_changes_and_logs_nothing():
    assert apply(EVERYTHING) == {"created": 4, "updated": 1, "unchanged": 0}
    entries = LogEntry.objects.count()
    assert apply(EVERYTHING) == {"created": 0, "updated": 0, "unchanged": 5}
    assert LogEntry.objects.count() == entries


def test_a_key_that_is_left_out_keeps_its_value_and_the_empty_text_clears_it():
    apply(EVERYTHING)
    assert apply('[[people]]\nid = "ana"\nmax_load = ""')["updated"] == 1
    ana = Person.objects.get()
    assert (ana.max_load, ana.skills) == (None, {"Language": "German; French", "Level": "3"})


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("[[people]]", "[[peeple]]", "Unknown section “peeple”. Did you mean “people”"),
        ("max_load", "maxload", "people: “ana”: Unknown key “maxload”. Did you mean “max_load”"),
        ("priority", "prio", "servers: entry 1: Unknown key “prio”"),
        ('person = "ana"', 'person = "anna"', "Unknown person “anna”. Did you mean “ana”"),
        ("RunFailureLimit", "RunFailLimit", "Unknown preference “RunFailLimit”"),
        ("Limit = 7", "Limit = 0", "greater than or equal to 1"),
        ("tasks = 4", "tasks = 0", "tasks: Ensure this value"),
        ("tasks = 4", "tasks = 1.5", "tasks: Enter a whole number"),
        ('server = "b"', 'server = "a"', "listed twice"),
        ('field = "Revenue"', 'field = "Revenu"', "Did you mean “Revenue”"),
        ("min = 0.5", 'min = "lots"', "“lots” is not a number"),
        ("is_default = true", 'is_default = "maybe"', "neither true nor false"),
        ("[[people]]", "[people]", "list of tables"),
        ("[[people]]", '[[people]]\nid = "ana"\n[[people]]', "holds it twice"),
        ("tasks = 4", "tasks = ", "not valid TOML.*line 8"),
    ],
)
def test_a_fault_is_named_and_nothing_is_applied(right, wrong, message):
    before = dumped()
    with pytest.raises(Refusal, match=message):
        apply(EVERYTHING.replace(right, wrong))
    assert dumped() == before


def test_a_dry_run_saves_nothing(tmp_path):
    file = tmp_path / "config.toml"
    file.write_bytes(EVERYTHING.encode("utf-16"))
    assert command("apply_config", file, "--dry-run")["created"] == 4
    assert not Person.objects.exists()


def test_a_file_sets_the_application_value_and_never_an_override():
    FAILURE_LIMIT.override(3)
    apply(EVERYTHING)
    assert (FAILURE_LIMIT.get(), config_file.dump()["preferences"]) == (3, {"RunFailureLimit": 7})
