from threading import Event, Thread

import pytest
from django.db import connection, transaction

from console.kit import sql
from console.kit.config import config_file
from splitter.engine.models import Run
from splitter.imports.reading import preview
from splitter.records.models import Attribute, Record
from tests.console.kit.files.test_table import workbook
from tests.splitter.imports.test_upload import CHOICES, upload
from tests.support.work import exported, load, work

ORDERS = {"map": {"id": "No"}, "set": {"object_type": "Order"}}


def shown(client, url, **choices):
    return client.post(url, CHOICES | choices).context["preview"]


def test_it_counts_and_shows_what_would_change_and_saves_nothing(administrator):
    load("records", "No,Total,Day\n1,5,2026-03-04\n2,x,2026-03-04\n3,7,2026-03-04", **ORDERS)
    before = exported("records")
    url = upload(administrator, "No;Total;Day\n1;5;4.3.2026\n2;125.000,5;3.4.2026\n4;8;").url
    page = administrator.post(url, {**CHOICES, "replace": "object_type: Order"})
    result = page.context["preview"]
    assert result.counts == {"created": 1, "updated": 1, "unchanged": 1, "removed": 1}
    assert ("Order 2", "Day", "4 March 2026", "3 April 2026") in result.changes
    assert "125\u202f000<small>.5</small>" in page.text
    assert "number, with a decimal comma" in page.text
    assert "“Total” changes from text to number" in page.text and "lacks them: “3”" in page.text
    assert exported("records") == before and Attribute.objects.get(name="Total").type == "text"


def test_it_finds_the_bad_rows_that_the_import_will(administrator):
    result = shown(administrator, upload(administrator, "No,Total\n7,1\n7,2").url)
    assert [str(row) for row in result.bad] == [
        "Line 3, column “No”: “7” is on line 2 too, with other content."
    ]
    url = upload(administrator, "id,Limit\nann,-1", "people").url
    (bad,) = administrator.post(url, {"map-max_load": "Limit"}).context["preview"].bad
    assert (bad.line, bad.column) == (2, "Limit")


def test_a_long_file_is_previewed_in_part_until_all_is_asked_for(administrator, monkeypatch):
    monkeypatch.setattr(preview, "FORESEEN", 3)
    load("records", "No\n4\n9", **ORDERS)
    url = upload(administrator, "No\n1\n2\n3\n4").url
    part = shown(administrator, url, replace="object_type: Order")
    assert (part.stops_at, part.counts["created"], "removed" in part.counts) == (4, 2, False)
    whole = shown(administrator, url, replace="object_type: Order", whole="")
    assert (whole.stops_at, whole.counts["created"], whole.counts["removed"]) == (0, 3, 1)


def test_it_does_not_wait_for_another_import(administrator, transactional_db):
    url = upload(administrator, "No\n1").url
    locked, done = Event(), Event()

    def other_import():
        with transaction.atomic():
            sql.lock("import records"), locked.set(), done.wait(30)
        connection.close()

    (thread := Thread(target=other_import)).start()
    locked.wait(30)
    result = shown(administrator, url)
    done.set(), thread.join()
    assert result.notes == [preview.BUSY] and result.options and result.rows


@pytest.mark.parametrize("typed", [{"time_zone": "Europe/Be"}, {"sheet": "Da"}, {"encoding": "w"}])
def test_a_half_typed_option_keeps_the_mapping(administrator, typed):
    url = upload(administrator, workbook(Data={"A1": ["No", "x"], "A2": [7, 8]})).url
    page = administrator.post(url, {**CHOICES, "type-x": "text", "start": "", **typed}).text
    assert '<option value="No" selected>' in page and 'value="Order"' in page and "Unknown" in page
    assert 'name="type-x" value="text"' in page or '<option value="text" selected>' in page
    assert not Run.objects.exists()


def test_no_column_stays_chosen_and_is_heeded(administrator):
    load("records", "No,name\n7,Kept", **ORDERS)
    url = upload(administrator, "No,Name\n7,Other").url
    assert shown(administrator, url, **{"map-name": ""}).mapping["map-name"].value() == ""
    administrator.post(url, {**CHOICES, "map-name": "", "start": ""})
    run = work(Run.objects.get())
    assert (run.state, Record.objects.get().name) == ("succeeded", "Kept")
    assert "of 1 file" in administrator.get(run.get_absolute_url()).text


def test_a_later_upload_starts_from_the_last_choices(administrator):
    text = "No;At;Umsatz;name\n7;2026-07-01 12:00;1;é"
    chosen = {"map": {"id": "No", "Revenue": "Umsatz"}, "leave_out": ["name"]}
    once = {"skip_bad_rows": True, "replace": "object_type: Order", "encoding": "cp1252"}
    load("records", text.encode("cp1252"), time_zone="America/New_York", **ORDERS | chosen | once)
    page = administrator.get(upload(administrator, text).url)
    assert "a file of the same headings" in page.text and "1 July 2026, 12:00 EDT" in page.text
    assert page.context["preview"].counts["unchanged"] == 1
    assert page.context["preview"].options.dump() == {
        **ORDERS | chosen,
        "time_zone": "America/New_York",
    }
    assert not administrator.get(upload(administrator, "No,Other\n1,2").url).context["last_choices"]


def test_the_last_choices_include_the_sheet(administrator):
    book = workbook(A={"A1": ["No", "x"], "A2": [1, 2]}, B={"A1": ["No", "y"], "A2": [3, 4]})
    load("records", book, sheet="B", **ORDERS)
    assert (
        administrator.get(upload(administrator, book).url).context["preview"].options.sheet == "B"
    )


def test_a_link_to_the_upload_page_can_fill_in_a_field(administrator):
    url = upload(administrator, "id\n1", query="?kind=records&set-object_type=Lead").url
    assert administrator.get(url).context["preview"].options.set == {"object_type": "Lead"}


@pytest.mark.parametrize(
    ("kind", "text", "change"),
    [
        ("people", "id,name\nann,{}", ("ann", "name", "1", "2")),
        ("loyalty-members", "id,name\nm,{}", ("m", "name", "1", "2")),
        ("history-orders", "id,enterprise,order_date,x\no,E,2020-01-01,{}", ("E o", "x", "1", "2")),
        ("plan-facts", "cube,year,amount\nPlan,2026,{}", ("Plan 2026", "amount", "1", "2")),
        (
            "sla-assignments",
            "id,service_level,start,assignee\nt,S,2020-01-01,{}",
            ("t", "assignee", "1", "2"),
        ),
    ],
)
def test_each_kind_shows_its_changes(administrator, kind, text, change):
    cube = {"name": "Plan", "characteristics": ["year"], "key_figures": [{"name": "amount"}]}
    levels = [{"name": "S", "deadline": {"after": "8h"}}]
    config_file.apply({"loyalty_programs": [{"name": "P"}], "service_levels": levels})
    config_file.apply({"characteristics": [{"name": "year"}], "cubes": [cube]})
    load(kind, text.format(1))
    result = administrator.get(upload(administrator, text.format(2), kind).url).context["preview"]
    assert (result.counts["updated"], result.changes) == (1, [change])


def test_a_question_about_a_type_comes_with_the_choice_that_answers_it(administrator):
    url = upload(administrator, "No,Total\n1,1.1\n2,1.10").url
    page = administrator.post(url, CHOICES).text
    assert "two versions" in page and '<select name="type-Total"' in page
    assert shown(administrator, url, **{"type-Total": "number"}).counts["created"] == 2
