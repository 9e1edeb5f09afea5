"""Files that could be stored with a wrong value, and no word of it."""

import re
from calendar import monthrange
from itertools import product
from pathlib import Path

import pytest
from django.core.management import CommandError

from console.kit.files.advice import naming_flags
from console.kit.refusal import Refusal
from splitter.records import where
from splitter.records.models import RETYPING, Attribute, ObjectType, Record
from tests.console.kit.files.test_table import workbook
from tests.console.kit.files.test_workbook import open_document, with_formulas
from tests.splitter.imports.reading.test_importing import column, records
from tests.support.work import command, exported, load

pytestmark = pytest.mark.django_db
CASES = Path(__file__).parents[1] / "cases"
LIST = {"request_id": "r", "object_type": "Account"}


def case(name):
    return (CASES / f"{name}.csv").read_bytes()


def stored(name):
    return [row[name] for row in exported("records")]


def type_of(name):
    return Attribute.objects.get(name=name).type


@pytest.mark.parametrize(
    ("name", "encoding", "first"),
    [
        ("polish", "Windows-1250", "Łukasz Wiśniewski"),
        ("russian", "Windows-1251", "Иванов Иван"),
        ("japanese", "CP932", "山田太郎"),
    ],
)
def test_a_windows_file_is_read_and_its_encoding_is_named(name, encoding, first):
    (note,) = records(case(f"{name}-windows")).notes
    assert stored("name")[0] == first
    assert f"read as {encoding}, which gives “{first.split()[0]}”" in note


def test_the_command_takes_an_encoding(tmp_path):
    (file := tmp_path / "a.csv").write_bytes("id,name\n1,España".encode("mac-roman"))
    arguments = ["import_data", "records", file, "--set", "object_type=A", "--encoding"]
    with pytest.raises(CommandError, match="Unknown encoding “unicode-escape”"):
        command(*arguments, "unicode-escape")
    command(*arguments, "mac-roman")
    assert stored("name") == ["España"]


def test_one_mistyped_amount_does_not_decide_its_column():
    with pytest.raises(Refusal, match=r"“125.000” can be 125 or 125000.*“12.50”.*“2,5”"):
        records(case("one-mistyped-amount"))
    (bad,) = records(case("one-mistyped-amount"), decimal="comma", skip_bad_rows=True).skipped
    assert "Line 5, column “Umsatz”: “12.50” is not a number with a decimal comma" in str(bad)
    assert stored("Umsatz") == ["125000", "980", "250000", "45500"]


@pytest.mark.parametrize(
    "text",
    [
        "id;x\n1;125.000\n2;250.000\n3;12.50",
        "id;x;y\n1;125.000;2,5\n2;12.50;3,5\n3;13.50;4,5",
        "id;x\n" + "".join(f"{n};125.000\n" for n in range(9)) + "a;12.50\nb;13.50",
        "id\tx\n1\t125.000\n2\t250.000\n3\t12.50",
        "id,x\n1,03/04/2026\n2,05/04/2026\n3,04/13/2026",
        'id,x\n1,"125,000"\n2,"250,000"\n3,"12,50"',
        "id,x,y\n1,03/04/2026,25/12/2026\n2,05/06/2026,\n3,12/25/2026,",
        "id,x\n1,03/04/2026\n2,25/12/2026\n3,12/26/2026",
    ],
)
def test_evidence_that_conflicts_is_asked_about(text):
    with pytest.raises(Refusal, match="“x” is ambiguous"):
        records(text)


def test_a_column_with_proof_enough_keeps_its_own_spelling_and_says_so():
    notes = records("id;lat;x\n1;52.520;1.500\n2;13.4050;0,5\n3;48.8566;2,5\n4;2.3522;7,5").notes
    assert (stored("lat")[0], stored("x")[0]) == ("52.520", "1500")
    assert notes == [
        "Column “lat” is read with a decimal point: “52.520” is about 52.52.",
        "Column “x” is read with a decimal comma: “1.500” is 1500.",
    ]


def test_an_inferred_type_follows_the_corrected_file():
    records(case("word-among-amounts"))
    assert type_of("Umsatz") == "text"
    notes = records(case("word-among-amounts-corrected")).notes
    assert type_of("Umsatz") == "number" and "changes from text to number" in notes[-1]
    matches = where.select(ObjectType.objects.get(), "Umsatz > 100000")
    assert sorted(matches.values_list("key", flat=True)) == ["K1", "K3", "K4"]


@pytest.mark.parametrize(
    ("left", "kind", "values"),
    [
        ("7", "number", [7, 2.5]),
        ("007", "text", ["007", "2,5"]),
        ("125.000", "text", ["125.000", "2,5"]),
        ("1,5", "text", ["1,5", "2,5"]),
        ("NA", "text", ["NA", "2,5"]),
    ],
)
def test_it_follows_only_if_every_value_left_in_place_converts(left, kind, values):
    records(f"id;x\n1;{left}\n2;unknown")
    records("id;x\n2;2,5")
    assert type_of("x") == kind
    assert [each.attributes["x"] for each in Record.objects.order_by("key")] == values


def test_it_follows_a_file_that_repeats_a_value_in_doubt():
    records("id,x\n1,2\n2,tbd\n3,ask\n4,1.250")
    records("id,x\n1,2\n2,2.5\n3,3.5\n4,1.250")
    assert Record.objects.get(key="4").attributes == {"x": 1.25}


def test_codes_stay_text_after_the_last_leading_zero_is_replaced():
    records("id,x\n1,01730\n2,10115"), records("id,x\n1,20095\n2,10115")
    assert type_of("x") == "text"


def test_only_a_day_that_exists_may_become_a_date():
    pattern = re.compile(RETYPING["date"][0])
    for year, month, day in product([0, 1900, 1996, 2000, 2026], range(14), range(33)):
        exists = year and 1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1]
        assert bool(pattern.fullmatch(f"{year:04}-{month:02}-{day:02}")) == bool(exists)
    records("id,x\n1,2026-02-30\n2,a\n3,b"), records("id,x\n2,2026-01-01\n3,2026-01-02")
    assert type_of("x") == "text"


@pytest.mark.parametrize("last", ["#N/A,a", "#REF!,a", "SUM,#REF!", "SUM,a"])
def test_replacing_keeps_the_record_that_a_bad_row_may_stand_for(last):
    records("id,name\nSUM,kept\n1,a\n2,a\n3,a")
    whole = {"replace": f"object_type: {ObjectType.objects.get()}", "skip_bad_rows": True}
    assert records(f"id,name\n1,a\n2,a\n3,a\n{last}", **whole).counts["skipped"] == 1
    assert stored("name") == ["kept", "a", "a", "a"]


def test_files_that_excel_wrote_can_be_joined():
    records('\ufeff"id",x\r\n1,1\r\n\ufeff"id",x\r\n2,2')
    assert (stored("id"), type_of("x")) == (["1", "2"], "number")


def test_a_zero_that_an_open_document_only_shows_is_kept():
    def cells(*texts):
        return "".join(f"<table:table-cell {each}</text:p></table:table-cell>" for each in texts)

    text, number = 'office:value-type="string"><text:p>', 'office:value-type="float" office:value'
    lines = [cells(f"{text}id", f"{text}x"), cells(f"{text}a", f'{number}="1730"><text:p>01730')]
    records(open_document(*(f"<table:table-row>{each}</table:table-row>" for each in lines)))
    assert stored("x") == ["01730"]


def test_a_workbooks_plain_number_is_not_mixed_with_percentages():
    with pytest.raises(Refusal, match=r"“7.5” lacks the %"):
        records(workbook(S={"A1": ["id", "x"], "A2": [1, 7.5], "A3": [2, "12%"]}))


def test_a_spelling_that_was_chosen_is_named_too():
    (note,) = records("id,x\n1,1.500", decimal="comma").notes
    assert "“1.500” is 1500" in note


@pytest.mark.parametrize("choose", ["import", "screen"])
def test_a_chosen_type_stays(choose):
    if choose == "import":
        records("id,x\n1,a"), records("id,x\n1,1730", type={"x": "text"})
    else:
        records("id,x\n1,1730")
        attribute = Attribute.objects.get()
        attribute.type = "text"
        attribute.save()
    records("id,x\n1,1731")
    assert type_of("x") == "text"


@pytest.mark.parametrize("later", ["1,5\n2,2.5\n3,none", "1,03/04/2026", "1,"])
def test_text_stays_text_where_the_file_is_not_clear(later):
    records("id,x\n1,a")
    assert not records(f"id,x\n{later}").skipped
    assert type_of("x") == "text"


def test_a_formula_without_a_result_is_a_bad_cell_and_erases_nothing():
    records("id,n\n00002,kept")
    with pytest.raises(Refusal, match="Line 4, column “n”: it is a formula with no stored result"):
        records(with_formulas())
    records(with_formulas(), skip_bad_rows=True)
    assert stored("n") == ["kept", "2", "a"]
    assert records(with_formulas(), leave_out=["n"]).unchanged == 3


def test_a_repeated_heading_keeps_both_columns():
    (note,) = records(case("repeated-heading")).notes
    assert note == "The heading “Phone” is repeated. The later column is called “Phone (2)”."
    assert (stored("Phone"), stored("Phone (2)")) == (["0101", "0201"], ["0102", "0202"])
    assert "“a (3)”" in records("id,a,A,a (2)\n1,2,3,4").notes[0].replace("A (3)", "a (3)")


def test_percentages_are_the_numbers_that_a_workbook_holds():
    records(case("percentages"))
    assert stored("share") == ["0.12", "0.075"]
    book = workbook(S={"A1": ["id", "share"], "A2": [1, 0.12], "A3": [2, "7,5 %"]})
    assert records(book).unchanged == 2


@pytest.mark.parametrize(
    ("cells", "problem"),
    [(["12%", "0", "3%", "7.5"], "“7.5” lacks the %"), (["1", "2", "3%"], "“3%” is a percentage")],
)
def test_a_number_is_not_mixed_with_percentages(cells, problem):
    with pytest.raises(Refusal, match=f"1 bad row(.|\n)*{problem}"):
        column(*cells)


@pytest.mark.parametrize(
    "ids", [["A001", "A002"], ["17", "204"], ["a@b.eu", "c@d.eu"], ["ALFKI", "ANATR"]]
)
def test_a_list_without_a_header_does_not_lose_its_first_id(ids):
    for mapped in ({}, {"id": ids[0]}):
        with naming_flags(), pytest.raises(Refusal, match="--no-header"):
            load("staged-rows", "\n".join(ids), set=LIST, map=mapped)
    load("staged-rows", "\n".join(ids), set=LIST, no_header=True)
    assert [row["id"] for row in exported("staged-rows")] == ids


def test_a_heading_that_looks_like_an_id_can_be_confirmed():
    assert load("staged-rows", "K1\nA2", set=LIST, map={"id": "K1"}, header_line=1).created == 1
    assert load("staged-rows", "ID\nAB\nCD", set=LIST).created == 2
    assert records("a,5\nb,6", no_header=True, map={"id": "Column 1"}).created == 2


def test_a_second_list_under_one_request_says_so():
    assert not load("staged-rows", case("ids-without-header"), set=LIST, no_header=True).notes
    assert not load("staged-rows", case("ids-without-header"), set=LIST, no_header=True).notes
    (note,) = load("staged-rows", "id\nA003\nA004", set=LIST).notes
    assert "“r” already has 2 other rows" in note and "“request_id: r”" in note


def test_errors_name_the_files_heading():
    with pytest.raises(Refusal, match=r"column “Limit”: “1.5” is not a whole number"):
        load("people", "id,Limit\na,1.5", map={"max_load": "Limit"})
    with pytest.raises(Refusal, match="column “Umsatz”: “x” is not a number"):
        records("id,Umsatz\n1,1.5\n2,2.5\n3,x", map={"Revenue": "Umsatz"})


@pytest.mark.parametrize("heading", ["Version", "app_version", "AppVersion"])
def test_a_column_called_version_is_text_before_two_of_them_clash(heading):
    records(f"id,{heading},conversion\n1,1.1,1.1")
    assert records(f"id,{heading}\n1,1.10").updated == 1
    assert (stored(heading), type_of("conversion")) == (["1.10"], "number")


def test_versions_that_are_one_number_are_asked_about(monkeypatch):
    monkeypatch.setattr("console.kit.files.batches.BATCH_SIZE", 600)
    versions = ["1.1", *["2"] * 10, "1.10"]
    with pytest.raises(Refusal, match=r"“1\.1” and “1\.10” are one number, but two versions"):
        column(*versions, skip_bad_rows=True)
    assert column(*versions, type={"x": "text"}) == ("text", versions)


def test_versions_do_not_follow_the_data_into_numbers():
    column("beta", "2")
    assert column("1.1", "1.10") == ("text", ["1.1", "1.10"])


def test_amounts_may_be_spelled_in_two_ways():
    assert column("1.1", "1.10", "2.05")[0] == column("1.1", "1.10")[0] == "number"


@pytest.mark.parametrize("earlier", [["1"], ["1.0", "2"]])
def test_whole_versions_do_not_make_a_number_of_their_column(earlier):
    for version in [*earlier, "1.1"]:
        records(f"id,Version\n1,{version}")
    assert records("id,Version\n1,1.10").updated == 1
    assert (type_of("Version"), stored("Version")) == ("text", ["1.10"])


def test_stored_versions_do_not_become_one_number():
    column("1.1", "1.10", "beta", "rc", "next")
    records("id,x\n" + "\n".join(f"{row['id']},2" for row in exported("records")[2:]))
    assert (type_of("x"), stored("x")[:2]) == ("text", ["1.1", "1.10"])


def test_a_stored_version_and_a_new_one_do_not_become_one_number():
    records("id,x\n1,1.1\n2,beta")
    assert "two versions" in records("id,x\n2,1.10").notes[0]
    assert type_of("x") == "text"
    records("id,x\n2,1.10\n3,2.05")
    assert type_of("x") == "number"
