import pytest

from console.kit.refusal import Refusal
from tests.splitter.assignment.support import owners, set_up
from tests.support.work import assert_invariants, exported, load

pytestmark = pytest.mark.django_db


def test_people_keep_what_a_file_leaves_out():
    assert load("people", "ID;Max Load;Language;Zip\nana;1.000,0;German|French;01730").created == 1
    assert load("people", "id,name,language\nana,Ana,").updated == 1
    assert load("people", "id,name,language\nana,Ana,").unchanged == 1
    assert exported("people") == [{"id": "ana", "name": "Ana", "max_load": 1000, "Zip": "01730"}]
    with pytest.raises(Refusal, match=r"Line 2, column “max_load”: “1.5” is not a whole"):
        load("people", "id,max_load\nbo,1.5")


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
