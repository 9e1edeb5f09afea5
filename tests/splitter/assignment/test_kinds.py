import pytest
from auditlog.context import set_actor
from auditlog.models import LogEntry
from django.db import IntegrityError, transaction

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.assignment.models import Assignment, Person
from splitter.records.models import Record
from tests.splitter.assignment.support import owners, set_up
from tests.support.work import assert_invariants, exported, load

pytestmark = pytest.mark.django_db


def test_people_keep_what_a_file_leaves_out():
    assert load("people", "ID;Max Load;Language;Zip\nana;1.000,0;German|French;01730").created == 1
    assert load("people", "id,name,language\nana,Ana,").updated == 1
    assert load("people", "id,name,language\nana,Ana,").unchanged == 1
    present = {"active": True, "away_from": None, "away_to": None}
    assert exported("people") == [
        {"id": "ana", "name": "Ana", "max_load": 1000, **present, "Zip": "01730"}
    ]
    with pytest.raises(Refusal, match=r"Line 2, column “max_load”: “1.5” is not a whole"):
        load("people", "id,max_load\nbo,1.5")


def test_each_imported_person_is_in_the_audit_log(user_in):
    with set_actor(user := user_in("Administrator")):
        load("people", "id,name,100%\nana,Ana,x\nbo,Bo,")
        assert load("people", "id,name\nana,Anna\nbo,Bo").counts["updated"] == 1
    entries = LogEntry.objects.filter(content_type__model="person").order_by("pk")
    assert [(each.object_repr, each.action, each.actor) for each in entries] == [
        ("ana", LogEntry.Action.CREATE, user),
        ("bo", LogEntry.Action.CREATE, user),
        ("ana", LogEntry.Action.UPDATE, user),
    ]
    assert entries[0].changes["skills"] == ["None", '{"100%": "x"}']
    assert entries[2].changes == {"name": ["Ana", "Anna"]}


def test_an_absence_is_in_days_and_cannot_end_before_it_begins():
    file = "id,away_from,away_to\nana,2026-03-02 00:30,2026-03-06"
    load("people", file, time_zone="Asia/Tokyo")
    (ana,) = exported("people")
    assert (ana["away_from"], ana["away_to"]) == ("2026-03-02", "2026-03-06")
    with pytest.raises(Refusal, match="would end the absence before it begins"):
        load("people", "id,away_to\nana,2026-03-01")


def assignments(*lines):
    return load(
        "assignments", "\n".join(["id,person,primary", *lines]), set={"object_type": "thing"}
    )


def test_a_new_primary_relieves_the_former():
    set_up("id\n1", people={"a": {}, "b": {}})
    assert assignments("1,a,true", "1,b,false").created == 2
    assert assignments("1,a,false", "1,b,true").counts == {
        "created": 0,
        "updated": 2,
        "unchanged": 0,
    }
    assert assignments("1,a,false", "1,b,true").unchanged == 2
    assert owners() == {"1": "b a"}
    assert_invariants()


def test_assignments_name_what_is_unknown():
    set_up("id\n1", people={"a": {}, "b": {}})
    with pytest.raises(Refusal) as refused:
        assignments("1,a,true", "1,b,true", "2,a,", "1,c,")
    assert str(refused.value).splitlines()[1:] == [
        "Line 3, column “id”: “1” has two primaries.",
        "Line 4, column “id”: “2” is not a record of that object type.",
        "Line 5, column “person”: “c” is not a known person.",
    ]


def test_a_file_that_names_no_primary_still_leaves_one():
    set_up("id\n1", people={"a": {}})
    for outcome in ("created", "unchanged"):
        assert load("assignments", "object_type,id,person\nThing,1,a").counts[outcome] == 1
    assert exported("assignments")[0]["primary"]


def test_without_primaries_a_records_first_line_is_one_and_skipped_lines_are_left_out():
    set_up("id\n1\n2", people={"a": {}, "b": {}})
    assignments("2,b,true")
    file = "id,person\n1,nobody\n1,b\n1,a\n2,a"
    outcome = load("assignments", file, set={"object_type": "Thing"}, skip_bad_rows=True)
    assert (outcome.created, owners()) == (3, {"1": "b a", "2": "b a"})


def test_no_assignment_outlives_its_record_or_its_person():
    set_up("id\n1\n2\n3", people={"a": {}, "b": {}})
    assignments("1,a,true", "2,a,true", "3,b,true")
    record, gone = Record.objects.get(key="2").pk, Person.objects.get(key="b").pk
    sql.execute("DELETE FROM records_record WHERE key = '1'")
    sql.execute("DELETE FROM assignment_person WHERE key = 'b'")
    with pytest.raises(IntegrityError, match="has been deleted"), transaction.atomic():
        Assignment.objects.create(record_id=record, person_id=gone)
    assert Assignment.objects.count() == 1
    assert_invariants()
