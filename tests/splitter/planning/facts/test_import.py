import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from console.kit.config import config_file
from console.kit.files.export import write_csv
from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.imports import kind_registry
from splitter.planning.models import Characteristic
from tests.splitter.planning.support import CUBE, facts, put, set_up
from tests.support.work import assert_invariants, command, exported, load, work

pytestmark = pytest.mark.django_db

TWO = [{"name": "amount"}, {"name": "units", "decimals": 0}]


def test_rows_for_a_cell_are_summed_and_replace_it():
    set_up("a,1,x,5 b,1,x,5 c,1,x,5")
    arguments = (
        "a,1,x,1,n a,1,x,1.005,n b,1,x,5,n 007,,x,-0.125,n",
        "Account,version,month,amount,note",
    )
    outcome = put(*arguments)
    assert outcome.counts == {"created": 1, "updated": 1, "unchanged": 1}
    assert outcome.notes == [
        "Columns left out: “note”.",
        "Column “amount” is read with a decimal point: “1.005” is about 1.00.",
        "Empty characteristics taken as # in Plan: 1.",
        "Values rounded to their key figure's decimals: 2.",
    ]
    assert facts() == "007,#,x,-0.13 a,1,x,2.01 b,1,x,5.00 c,1,x,5.00"
    assert put(*arguments).counts == {"created": 0, "updated": 0, "unchanged": 3}
    assert put("d,1,x,1").notes == []
    assert Characteristic.find("version").values == ["1", "#"]


def test_missing_figures_are_counted():
    set_up()
    assert "Empty key figures taken as zero in Plan: 2." in put("a,1,x, b,1,x,n/a").notes
    assert facts() == "a,1,x,0.00 b,1,x,0.00"


def test_replace_clears_its_slice_first(tmp_path):
    set_up(key_figures=TWO)
    put("a,1,x,1,1 b,1,x,1,1 a,2,x,1,1", "account,version,month,amount,units")
    file = tmp_path / "facts.csv"
    file.write_text("account,version,month,amount\na,1,x,7\na,2,x,7\n")
    arguments = ["import_data", "plan-facts", file, "--set", "cube=Plan", "--replace", "version=1"]
    outcome = command(*arguments)
    assert (outcome["updated"], outcome["removed"]) == (2, 1)
    assert facts() == "a,1,x,7.00,0 a,2,x,7.00,1"
    assert command(*arguments)["unchanged"] == 2


def test_a_column_for_each_period():
    set_up()
    outcome = put(
        "a,1,1,,3,4,fine b,1,,2.5,,2.5,", "account,version,2025,Q1,Mar,Total,Note", across="month"
    )
    assert facts() == "a,1,2025,1.00 a,1,Mar,3.00 b,1,Q1,2.50"
    assert "Columns left out: “Total”, “Note”." in outcome.notes
    with pytest.raises(Refusal, match="Line 2, column “2026”: “lots” is not a number"):
        put("a,1,lots", "account,version,2026", across="month")


def test_uploading_in_the_console(administrator):
    set_up("old,1,x,1")
    file = SimpleUploadedFile("plan.csv", b"Konto,version,2026\na,1,2.005\n")
    address = administrator.post(reverse("upload"), {"kind": "plan-facts", "file": file}).url
    assert "map-account" in administrator.get(address).text
    choices = {"set-cube": "Plan", "map-account": "Konto", "across": "month"}
    administrator.post(address, {**choices, "replace": "version: 1", "start": "", "token": "one"})
    assert (work(Run.objects.get()).state, facts()) == ("succeeded", "a,1,2026,2.01")


def test_the_preview_is_of_the_chosen_cube_and_says_what_is_missing(administrator):
    set_up()
    other = {"name": "Other", "characteristics": ["year"], "key_figures": TWO}
    config_file.apply({"cubes": [CUBE | other]})
    file = SimpleUploadedFile("plan.csv", b'account,version,year,Q1\na,1,x,"1,000.5"\n')
    address = administrator.post(reverse("upload"), {"kind": "plan-facts", "file": file}).url
    assert '<option value="Other">' in administrator.get(address).text
    page = administrator.post(address, {"set-cube": "Plan", "map-year": "year", "start": ""}).text
    assert "No column gives “month”" in page and "map-year" not in page
    assert not Run.objects.exists()
    shown = administrator.post(address, {"set-cube": "Plan", "across": "month"}).context["preview"]
    assert shown.rows == [(2, "a", "1", "Plan", "x", "1000.5")]


def test_an_export_of_every_cube_imports_unchanged():
    set_up("=a,1,#,-1")
    other = {"name": "Other", "characteristics": ["year"], "key_figures": TWO}
    config_file.apply({"cubes": [CUBE | other]})
    put("2026,1.5,2", "year,amount,units", cube="Other")
    file = b"".join(write_csv(kind_registry.find("plan-facts").export(None, {})))
    assert load("plan-facts", file).counts == {"created": 0, "updated": 0, "unchanged": 2}
    assert [row["cube"] for row in exported("plan-facts", year="2020..2030")] == ["Other"]
    assert_invariants()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a,1,x,1", {"cube": "Plans"}, "Did you mean “Plan”"),
        ("a,1,1", {"heading": "account,version,amount"}, "No column gives “month”.*in “Across”"),
        ("a,1,x,1", {"heading": "account,version,month,sum"}, "No column gives a key figure"),
        ("a,1,x,1 Total,,,1", {}, "Line 3, column “account”: “Total” looks like a line of totals"),
        ("a,1,x,much", {}, "Line 2, column “amount”"),
        (f"a,1,x,{10**20}", {}, "limit of 20 digits"),
        (f"{'a' * 101},1,x,1", {}, "longer than 100"),
        ("a,1,x,1", {"replace": "versions: 1"}, "“Replace”: Unknown characteristic"),
        ("a,1,x,1", {"replace": "1"}, "Write a name"),
        ("a,1,x,1", {"replace": "version: $v"}, "variable"),
        ("a,1,x,1", {"across": "year"}, "Unknown characteristic “year”"),
    ],
)
def test_a_fault_is_named_and_nothing_is_imported(rows, options, message):
    set_up()
    with pytest.raises(Refusal, match=message):
        put(rows, **options)
    assert facts() == "" and Characteristic.find("account").values == []


def test_a_row_for_an_unknown_cube_is_a_bad_row():
    set_up()
    file = "cube,account,version,month,amount\nPlan,a,1,x,1\nNone,a,1,x,1"
    outcome = load("plan-facts", file, skip_bad_rows=True)
    assert (outcome.created, "is not a cube" in str(outcome.skipped[0])) == (1, True)


def test_a_skipped_row_neither_removes_a_stored_fact_nor_lowers_its_sum():
    set_up("a,1,x,5 b,1,x,5")
    before = facts()
    with pytest.raises(Refusal, match=r"Line 3 cannot be skipped.*would be removed"):
        put("a,1,x,5 b,1,x,five", skip_bad_rows=True, replace="version: 1")
    with pytest.raises(Refusal, match=r"Line 4 cannot be skipped.*are summed"):
        put("a,1,x,1 a,1,x,2 a,1,x,two", skip_bad_rows=True)
    assert facts() == before
    assert put("a,1,x,6 b,1,x,five", skip_bad_rows=True).updated == 1
    assert put("a,1,x,6 Total,,,6", skip_bad_rows=True, replace="version: 1").removed == 1


@pytest.mark.parametrize("bad", ["a,,x,two", "a,#,x,two", "a,,x,2,extra", "#N/A,,x,2"])
def test_a_skipped_row_does_not_lower_a_sum_of_which_one_row_is_left(bad):
    set_up("a,,x,3")
    with pytest.raises(Refusal, match=r"Line 3 cannot be skipped.*another row changes"):
        put(f"a,,x,1 {bad}", skip_bad_rows=True)
    assert facts() == "a,#,x,3.00"
    assert put(f"b,,x,1 {bad}", skip_bad_rows=True).created == 1
    assert put("a,,x,1 100%'s,,x,two", skip_bad_rows=True).updated == 1


def test_a_skipped_row_of_periods_does_not_lower_their_sums():
    set_up("a,1,1,3")
    options = {"heading": "account,version,1,2", "across": "month", "skip_bad_rows": True}
    with pytest.raises(Refusal, match="Line 3 cannot be skipped"):
        put("a,1,1,1 a,1,2,two", **options)
    assert put("a,1,1,1 b,1,2,two", **options).updated == 1
