from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from console.kit.files import cells
from console.kit.files.advice import naming_flags
from console.kit.files.export import write_csv, write_xlsx
from console.kit.refusal import Refusal
from splitter.imports import kind_registry
from splitter.records.models import Attribute, Record
from tests.console.kit.files.test_table import workbook
from tests.support.work import SHARED, command, exported, load, needs_shared

pytestmark = pytest.mark.django_db


def records(text, **options):
    return load("records", text, set={"object_type": "Thing"}, **options)


def column(*cells, **options):
    """The type and the values that a column of these cells is given."""
    records("id\tx\n" + "".join(f"{n}\t{cell}\n" for n, cell in enumerate(cells)), **options)
    return Attribute.objects.get().type, [row["x"] for row in exported("records")]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1234.50", "-7", ""], "number", ["1234.50", "-7", None]),
        (["1,234.5", "2,000"], "number", ["1234.5", "2000"]),
        (["1.234,5", "2.000"], "number", ["1234.5", "2000"]),
        (["1\xa0234,5", "12,25"], "number", ["1234.5", "12.25"]),
        (["£1,234.50", "(£3.00)", "n/a"], "number", ["1234.50", "-3.00", None]),
        (["1.234,50-", "7-", "3"], "number", ["-1234.50", "-7", "3"]),
        (["1.5E+03", "2.22e1"], "number", ["1500", "22.2"]),
        (["01730", "1730"], "text", ["01730", "1730"]),
        (["12E3", "7E4"], "text", ["12E3", "7E4"]),
        (["$5", "€5"], "text", ["$5", "€5"]),
        (["912 345 678", "600 100 200"], "text", ["912 345 678", "600 100 200"]),
        (["4111111111111111"], "text", ["4111111111111111"]),
        (["536365", "536366", "C536379"], "text", ["536365", "536366", "C536379"]),
        (["NA", "NO"], "text", ["NA", "NO"]),
        (["NULL", "N/A"], "", ["NULL", "N/A"]),
        (["TRUE", "false"], "boolean", [True, False]),
        (["03/04/2026", "25/12/2026"], "date", ["2026-04-03", "2026-12-25"]),
        (["03/04/2026", "12/25/26"], "date", ["2026-03-04", "2026-12-25"]),
        (
            ["3.4.2026", "3 Apr 2026", "April 3, 2026", "03-APR-26", "2026/04/03"],
            "date",
            ["2026-04-03"] * 5,
        ),
        (["2026-01-01", "2026-01-02T08:00:00Z"], "date", ["2026-01-01", "2026-01-02T08:00:00Z"]),
        (["1996-07-04 00:00:00.000", "NULL"], "date", ["1996-07-04", None]),
        (
            ["01/13/2015 12:05:00 AM", "2015-01-13T01:05+01:00"],
            "date",
            ["2015-01-13T00:05:00Z"] * 2,
        ),
    ],
)
def test_a_column_is_read_by_all_its_values(cells, kind, expected):
    assert column(*cells) == (kind, expected)


@pytest.mark.parametrize(
    ("cells", "flag", "option", "expected"),
    [
        (
            ["03/04/2026", "05/06/2026"],
            "--date-order",
            {"date_order": "mdy"},
            ["2026-03-04", "2026-05-06"],
        ),
        (["1.234", "980"], "--decimal", {"decimal": "comma"}, ["1234", "980"]),
        (["1,234", "5,678"], "--decimal", {"decimal": "comma"}, ["1.234", "5.678"]),
        (["1,234", "5,678"], "--decimal", {"decimal": "point"}, ["1234", "5678"]),
    ],
)
def test_an_ambiguous_column_names_the_option_that_settles_it(cells, flag, option, expected):
    with naming_flags(), pytest.raises(Refusal, match=f"“x” is ambiguous.*{flag}"):
        column(*cells)
    assert column(*cells, **option)[1] == expected


def test_another_column_settles_an_ambiguous_one():
    records("id;a;b;c;d\n1;03/04/2026;25/12/2026;1.234;0,5")
    assert [*exported("records")[0].values()][4:-1] == ["2026-04-03", "2026-12-25", "1234", "0.5"]


def test_times_are_local_to_the_named_zone():
    assert column("2026-07-01 12:00", time_zone="America/New_York")[1] == ["2026-07-01T16:00:00Z"]


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouped_number_reads_back(number, marks):
    text = f"{number:,}".translate(str.maketrans(",.", marks))
    assert Decimal(cells.parse_number(text, marks[1])) == number


@given(st.integers(0, 36000), st.sampled_from(["%d/%m/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]))
def test_any_date_reads_back(days, form):
    day = date(1970, 1, 1) + timedelta(days)
    assert cells.parse_moment(day.strftime(form)).date() == day


BAD = """id,Amount,Day
1,1.5,2026-01-01
2,oops,2026-01-02
,2.5,2026-01-03
4,3.5,2026-02-30
1,9.5,2026-01-01
"""


def test_bad_rows_are_named_by_line_and_column_and_nothing_is_imported():
    with pytest.raises(Refusal) as refused:
        records(BAD)
    assert [line.split(" (if")[0] for line in str(refused.value).splitlines()] == [
        "4 bad rows, so nothing was imported. Correct the file, or use “Skip bad rows”.",
        "Line 3, column “Amount”: “oops” is not a number",
        "Line 4, column “id”: a value is required.",
        "Line 5, column “Day”: “2026-02-30” is not a date that exists",
        "Line 6, column “id”: “1” is on line 2 too, with other content.",
    ]
    assert not Record.objects.exists() and not Attribute.objects.exists()


def test_bad_rows_can_be_skipped():
    outcome = records(BAD, skip_bad_rows=True)
    assert outcome.counts == {"created": 1, "updated": 0, "unchanged": 0, "skipped": 4}


def test_importing_again_changes_only_what_the_file_says():
    assert records("ID,Name,Locked,a,b\n1,One,yes,1.50,x\n2,Two,,2,y\n2,Two,,2,y").created == 2
    again = records("id, A \n1,1.5\n2,\n3,3")
    assert again.counts == {"created": 1, "updated": 1, "unchanged": 1}
    assert [[*row.values()][1:-1] for row in exported("records")] == [
        ["1", "One", True, "1.50", "x"],
        ["2", "Two", False, None, "y"],
        ["3", "", False, "3", None],
    ]


def test_a_later_leading_zero_is_never_dropped():
    records("id,zip\n1,1730")
    with naming_flags(), pytest.raises(Refusal, match=r"“01730” is not a number.*--type zip=text"):
        records("id,zip\n2,01730")
    records("id,zip\n2,01730", type={"zip": "text"})
    assert [each.attributes["zip"] for each in Record.objects.order_by("key")] == ["1730", "01730"]
    with pytest.raises(Refusal, match="record “2” holds “01730”"):
        records("id,zip\n3,5", type={"zip": "number"})


def test_a_spreadsheets_day_numbers_are_pointed_out_and_can_be_read_as_dates():
    assert "set its type to date" in records("id,Date\n1,46095").notes[0]
    records("id,Date\n1,46095", type={"Date": "date"})
    assert exported("records")[0]["Date"] == "2026-03-14"


def test_numbers_stored_as_text_are_pointed_out():
    (note,) = records("id,n\n1,5\n2,6\n3,about 7").notes
    assert note == "Column “n” is stored as text: “about 7” is not a number."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "No column gives “id”. Choose the column.*The file has: “Invoice”"),
        ({"map": {"id": "Invoce"}}, "Did you mean “Invoice”"),
        ({"map": {"id": "Invoice"}, "time_zone": "Europe/Amsterdm"}, "Europe/Amsterdam"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(Refusal, match=message):
        records("Invoice,n\n1,2", **options)


def test_a_command_names_its_flags(tmp_path):
    (file := tmp_path / "a.csv").write_text("Invoice,n\n1,2")
    with pytest.raises(CommandError, match="--set object_type=VALUE"):
        command("import_data", "records", file)
    with pytest.raises(CommandError, match="needs --run"):
        command("export_data", "failures")


def test_headings_and_values_stay_text():
    heading = "100% 'of' \"it\"); DROP TABLE x; --\\"
    quoted = heading.replace('"', '""')
    records(f'id,"{quoted}"\n=1,\\.\n')
    assert [*exported("records")[0].items()][-2] == (heading, "\\.")


@pytest.mark.parametrize("write", [write_csv, write_xlsx])
def test_an_export_imports_as_unchanged(write):
    load("records", "object_type,id,n,at\nA,=1,-2.125,2026-01-01 08:00\nB,01,,\n")
    load("records", "object_type,id,at\nA,2,2026-01-02")
    load("records", "object_type,id,n,at\nC,1,01730,true")
    before = exported("records")
    data = b"".join(write(kind_registry.find("records").export(None, {})))
    assert load("records", data).counts == {"created": 0, "updated": 0, "unchanged": 4}
    assert exported("records") == before


def test_a_column_whose_type_differs_by_object_type_is_checked_for_each():
    load("records", "object_type,id,x\nA,1,2026-01-01"), load("records", "object_type,id,x\nB,1,5")
    text = "object_type,id,x\nA,2,2026-02-30\nA,3,2026-02-03\nB,2,007\nB,3,7\nC,1,007"
    assert [row.line for row in load("records", text, skip_bad_rows=True).skipped] == [2, 4]
    stored = [each.attributes["x"] for each in Record.objects.order_by("pk")]
    assert stored == ["2026-01-01", 5, "2026-02-03", 7, "007"]
    assert [each.type for each in Attribute.objects.all()] == ["date", "number", "text"]


@needs_shared
def test_northwind():
    orders = records((SHARED / "data/northwind/orders.csv").read_bytes(), map={"id": "orderID"})
    types = dict(Attribute.objects.values_list("name", "type"))
    assert orders.created == 830
    assert [types[name] for name in ("shippedDate", "freight", "shipPostalCode")] == [
        "date",
        "number",
        "text",
    ]


def test_between_commas_a_point_is_a_decimal_point():
    records("id,x\n1,1.234")
    assert exported("records")[0]["x"] == "1.234"


def test_a_workbooks_numbers_are_never_read_by_a_guessed_mark():
    records(
        workbook(S={"A1": ["id", "a", "b"], "A2": [1, 1.234, "1,5"], "A3": [2, "2,5", "1.000"]})
    )
    assert [(row["a"], row["b"]) for row in exported("records")] == [
        ("1.234", "1.5"),
        ("2.5", "1000"),
    ]


def test_text_among_a_workbooks_numbers_is_read_by_its_spelling():
    book = workbook(S={"A1": ["id", "n"], "A2": [1, 2.125], "A3": [2, "1.500"]})
    with pytest.raises(Refusal, match=r"“1.500” can be about 1.50 or 1500"):
        records(book)
    records(book, decimal="comma")
    assert [row["n"] for row in exported("records")] == ["2.125", "1500"]


def test_the_sheet_with_the_kinds_headings_is_the_one_that_is_read():
    book = workbook(Notes={"A1": ["Read me"]}, Data={"A1": ["No", "n"], "A2": [7, 8]})
    outcome = records(book, map={"id": "No"})
    assert outcome.notes == ["The sheet “Data” is read. Sheets left out: “Notes”."]
    assert [(row["id"], row["n"]) for row in exported("records")] == [("7", "8")]


def test_midnight_elsewhere_is_a_time():
    assert column("2026-01-01 00:00:00", time_zone="Asia/Tokyo")[1] == ["2025-12-31T15:00:00Z"]


def test_placeholders_are_dropped_when_their_column_turns_out_numeric():
    records("id,x\n1,N/A"), records("id,x\n2,500")
    assert [row["x"] for row in exported("records")] == [None, "500"]


def test_an_object_type_in_two_spellings_is_one():
    with pytest.raises(Refusal, match="is on line 2 too"):
        load("records", "object_type,id,x\nCase,1,a\ncase,1,b")
