import pytest
from django.contrib.auth.models import User

from console.kit.refusal import Refusal
from splitter.assignment.models import Assignment
from splitter.imports import kind_registry
from splitter.imports.options import Options
from splitter.imports.reading.pipeline import import_file
from splitter.records.models import Record
from tests.support.work import assert_invariants, exported, load

pytestmark = pytest.mark.django_db
ACCOUNTS = {"set": {"object_type": "Account"}, "replace": "Object type: account"}


@pytest.fixture(autouse=True)
def stored():
    load("records", "object_type,id,n\nAccount,1,1.5\nAccount,2,2\nAccount,3,3\nLead,3,3")
    load("people", "id\nann")
    load("assignments", "object_type,id,person\nAccount,1,ann\nAccount,3,ann")


def ids():
    return [row["object_type"][0] + row["id"] for row in exported("records")]


def test_records_that_a_full_file_no_longer_has_go_and_free_their_owner():
    outcome = load("records", "id,n\n1,1.5\n4,4", **ACCOUNTS)
    assert outcome.counts == {"created": 1, "updated": 0, "unchanged": 1, "removed": 2}
    assert outcome.notes == [
        "These records are removed with their assignments, since the file lacks them: “2”, “3”."
    ]
    assert (ids(), Assignment.objects.count()) == (["A1", "L3", "A4"], 1)
    assert_invariants()


@pytest.mark.parametrize(
    ("row", "kept"),
    [
        ("3,x", ["A1", "A3"]),
        ("3", ["A1", "A2", "A3"]),
        (",3", ["A1", "A2", "A3"]),
        ("Total,9", ["A1"]),
    ],
)
def test_a_skipped_rows_record_stays(row, kept):
    load("records", f"id,n\n1,1.5\n1,1.5\n{row}", skip_bad_rows=True, **ACCOUNTS)
    assert ids() == [*kept, "L3"]


@pytest.mark.parametrize(
    ("text", "replace", "message"),
    [
        ("id,n\n", "object_type: Account", "would remove them all"),
        ("id\n1", "object_type: Lead", "no row whose object_type is “Lead”"),
        ("id\n1", "Account", "as “object_type: VALUE”"),
        ("id\n1", "n: 2", "Unknown field “n”"),
    ],
)
def test_a_mistake_removes_nothing(text, replace, message):
    with pytest.raises(Refusal, match=message):
        load("records", text, **ACCOUNTS | {"replace": replace})
    assert Record.objects.count() == 4


def test_removing_takes_the_right_to_delete(user_in):
    user = User.objects.get(pk=user_in("Operator").pk)
    with pytest.raises(Refusal, match="which you may not do"):
        import_file(kind_registry.find("records"), b"id\n1", Options(**ACCOUNTS), user=user)


@pytest.mark.parametrize(
    ("replace", "left"),
    [("object_type: account", ["r1", "r3", "s2"]), ("request_id: r", ["r1", "s2"])],
)
def test_a_list_replaces_only_its_own_request(replace, left):
    header = "request_id,object_type,id\n"
    load("staged-rows", header + "r,Account,1\nr,Account,2\nr,Lead,3\ns,Account,2")
    outcome = load("staged-rows", header + "r,Account,1", replace=replace)
    assert [row["request_id"] + row["id"] for row in exported("staged-rows")] == left
    assert outcome.removed == 4 - len(left)
