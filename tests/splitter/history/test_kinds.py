import pytest

from console.kit.files.export import write_csv
from console.kit.refusal import Refusal
from splitter.imports import kind_registry
from tests.splitter.history.support import archived, criteria, orders, synced
from tests.support.work import exported, load

pytestmark = pytest.mark.django_db


def test_an_id_is_unique_within_its_enterprise_and_a_second_import_changes_nothing():
    assert orders() == {"created": 5, "updated": 0, "unchanged": 0}
    assert orders() == {"created": 0, "updated": 0, "unchanged": 5}
    assert orders(enterprise="OTHER")["created"] == 5


def test_other_columns_stay_text_and_a_later_file_changes_only_its_own():
    orders("7,2011-01-01,east,01730,22.20,WA", header="id,order_date,colony,Zip,{Sum%s},State")
    assert orders("7,2011-01-02,,x", header="id,order_date,zip,Note")["updated"] == 1
    assert exported("history-orders") == [
        {
            "id": "7",
            "enterprise": "SHOP",
            "order_date": "2011-01-02T00:00:00Z",
            "colony": "east",
            "draft": False,
            "state": "history",
            "Zip": None,
            "{Sum%s}": "22.20",
            "State (file)": "WA",
            "Note": "x",
        }
    ]


def test_an_export_imports_as_unchanged():
    orders()
    criteria()
    synced()
    archived()
    file = b"".join(write_csv(kind_registry.find("history-orders").export(None, {})))
    assert load("history-orders", file).counts == {"created": 0, "updated": 0, "unchanged": 5}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["1,soon,,,"], "is not a date"),
        (["1,0001-01-01,,,"], "not between the years 1900 and 2998"),
        (["1,2011-01-01,,perhaps,"], "neither true nor false"),
        ([f"{n},2011-01-01,{n},," for n in range(1001)], "limit of 1,000 colonies"),
    ],
)
def test_bad_files_are_refused(lines, message):
    with pytest.raises(Refusal, match=message):
        orders(*lines)
