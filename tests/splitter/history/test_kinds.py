import pytest
from django.core.files.base import ContentFile

from console.kit.files.export import write_csv
from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.runs.summary import notes
from splitter.engine.start import distribute_data
from splitter.history.models import SyncCriteria
from splitter.imports import kind_registry
from splitter.imports.models import Upload
from tests.splitter.history.support import archived, criteria, found, orders, synced
from tests.support.work import exported, load, work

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
        (["1,,,,", "2,2011-01-01,,,"], "Line 2.*a value is required"),
        (["1,soon,,,"], "is not a date"),
        (["1,0001-01-01,,,"], "not between the years 1900 and 2998"),
        (["1,2011-01-01,,,", "1,2011-01-01,a,,", "1,2011-01-01,b,,"], "Line 4.*an earlier line"),
        (["1,2011-01-01,,no,", "1,2011-01-01,,yes,"], "Line 3.*an earlier line"),
        (["1,2011-01-01,,perhaps,"], "neither true nor false"),
        ([f"{n},2011-01-01,{n},," for n in range(1001)], "limit of 1,000 colonies"),
    ],
)
def test_bad_files_are_refused(lines, message):
    with pytest.raises(Refusal, match=message):
        orders(*lines)


def test_rows_that_repeat_an_id_are_the_lines_of_one_order():
    lines = [
        "SO-1,2011-01-05 10:01,,José Müller,Camera DS-7604NI,1,",
        "SO-2,2011-01-06 09:00,,ann.lee@shop.example.org,Lantern,6,",
        "SO-1,2011-01-05 10:00,east,José Müller,Tripod,,",
        "SO-1,2011-01-05 10:02,,José Müller,Tripod,2,",
    ]
    header = "id,order_date,colony,customer,item,quantity,note"
    assert orders(*lines, header=header) == {"created": 2, "updated": 0, "unchanged": 0}
    assert orders(*lines, header=header) == {"created": 0, "updated": 0, "unchanged": 2}
    (order,) = exported("history-orders", id="SO-1")
    assert [order[name] for name in header.split(",")[1:]] == [
        "2011-01-05T10:01:00Z",
        "east",
        "José Müller",
        "Camera DS-7604NI | Tripod | Tripod",
        "1 |  | 2",
        None,
    ]
    criteria()
    synced()
    assert found("tripod") == found("jose muller") == found("DS-7604") == ["SO-1"]
    assert found("lee") == ["SO-2"]


LINES = "id,order_date,customer,item"


def test_a_file_needs_a_column_of_dates():
    with pytest.raises(Refusal, match="order_date"):
        orders("1,Ann", header="id,customer")


def test_lines_may_leave_the_orders_own_cells_empty():
    orders("1,2011-01-01,Ann,Camera", "1,,,Tripod", "2,,,Bag", "2,2011-01-02,Bo,Lens", header=LINES)
    assert [row["order_date"][:10] for row in exported("history-orders")] == [
        "2011-01-01",
        "2011-01-02",
    ]
    file = b"".join(write_csv(kind_registry.find("history-orders").export(None, {})))
    assert load("history-orders", file).unchanged == 2


@pytest.mark.parametrize("day", ["2011-13-45", "0001-01-01"])
def test_skipping_a_bad_line_skips_its_whole_order(day):
    orders("1,2011-01-01,Ann,Camera", "1,2011-01-01,Ann,Tripod", header=LINES)
    file = f"{LINES}\n1,{day},Ann,Camera\n1,2011-01-01,Ann,Tripod\n2,2011-01-01,Bo,Bag"
    outcome = load("history-orders", file, set={"enterprise": "SHOP"}, skip_bad_rows=True)
    assert [row.line for row in outcome.skipped] == [2, 3]
    assert [row["item"] for row in exported("history-orders")] == ["Camera | Tripod", "Bag"]


@pytest.mark.parametrize("line", [",2011-01-01,Ann,Camera", "#N/A,,,Camera", "1,,Ann,Camera,red"])
def test_a_skipped_line_without_an_id_does_not_shorten_a_stored_order(line):
    orders("1,2011-01-01,Ann,Camera", "1,2011-01-01,Ann,Tripod", header=LINES)
    options = {"set": {"enterprise": "SHOP"}, "skip_bad_rows": True}
    with pytest.raises(Refusal, match="Line 2 cannot be skipped"):
        load("history-orders", f"{LINES}\n{line}\n1,2011-01-01,Ann,Tripod", **options)
    load("history-orders", f"{LINES}\n{line}\n2,2011-01-01,Bo,Bag", **options)
    assert [row["item"] for row in exported("history-orders")] == ["Camera | Tripod", "Bag"]


def test_any_criteria_will_do_for_a_new_draft():
    orders()
    criteria()
    synced()
    outcome = load("history-orders", "id,enterprise,order_date,draft\nA-2,SHOP,2015-01-01,yes")
    assert outcome.notes == [
        "A sync is needed: search still has the old words of 1 order. Trigger “All”."
    ]
    synced()
    assert found("bo") == []


def test_a_corrected_import_offers_the_sync_that_it_needs(administrator):
    orders()
    criteria()
    synced()
    archived()
    file = b"id,enterprise,order_date,Customer Name\nA-2,SHOP,2011-01-01,Bo Miller"
    upload = Upload(kind="history-orders", name="corrected.csv")
    upload.store(ContentFile(file + b"\nA-3,SHOP,2015-01-01,Cy"))
    run = work(distribute_data(Request("import", parameters={"upload": upload.pk})))
    assert notes(run) == [
        "A sync is needed: search still has the old words of 2 orders. Trigger “All”. "
        "No criteria take 1 of them, so add some."
    ]
    trigger = f"/sync-criteria/{SyncCriteria.objects.get().pk}/trigger/"
    page = administrator.get(run.get_absolute_url()).text
    assert "Sync 1 changed order: All" in page and trigger in page
    administrator.post(trigger)
    work(Run.objects.first())
    assert found("miller") == ["A-2"]
    assert trigger not in administrator.get(run.get_absolute_url()).text
