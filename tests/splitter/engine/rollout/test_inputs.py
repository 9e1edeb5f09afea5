import io
from datetime import date
from decimal import Decimal

import pytest
import xlsxwriter
from auditlog.models import LogEntry
from django import forms
from django.core.management.base import CommandError
from django.urls import reverse
from django.utils import timezone

from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.engine import component, inputs
from splitter.engine.agents import start_what_is_due
from splitter.engine.authoring import OnKeys
from splitter.engine.inputs import File
from splitter.engine.models import Chain, Job, Run
from splitter.engine.routines import chains
from splitter.engine.runs import control, retention
from splitter.engine.runs.summary import find_run
from splitter.engine.start import run_job
from splitter.engine.views.input_forms import ValuesField
from splitter.records.authoring import OnRecords
from splitter.records.models import Record
from splitter.statement.authoring import OnSource
from tests.splitter.engine.rollout.support import on_items, save
from tests.splitter.sources.support import ADD_ONE, parameters
from tests.support.work import (
    SHARED,
    add_server,
    apply,
    chunk_by_chunk,
    command,
    load,
    needs_shared,
    work,
)

ATTACK = 'x\'); DROP TABLE item; -- $1 %s :ids \\ "{,}"'


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(component, "registry", dict(component.registry))


def read(type, given):
    return inputs.read("ids", type, given, "Europe/Amsterdam").texts


@pytest.mark.parametrize(
    ("type", "given", "texts"),
    [
        ("integer", " +007 ", ["7"]),
        ("decimal", 1e-7, ["0.0000001"]),
        ("decimal", "1.50", ["1.50"]),
        ("text", " a, b ", [" a, b "]),
        ("date", date(2026, 3, 1), ["2026-03-01"]),
        ("timestamp", "2026-07-01 09:00", ["2026-07-01T09:00:00+02:00"]),
        ("boolean", False, ["false"]),
        ("integer", 0, ["0"]),
        ("integer[]", "1, 2,3", ["1", "2", "3"]),
        ("text[]", "a, b\r\nc\r\n", ["a, b", "c"]),
        ("integer[]", File(b"1\n2\n"), ["1", "2"]),
        ("integer[]", File("\ufeffIDs;name\r\n1;a\r\n\r\n2;b".encode("utf-16-le")), ["1", "2"]),
        ("text[]", File(b'ids\n"Smith, J"\n'), ["Smith, J"]),
    ],
)
def test_a_value_is_read_as_it_was_meant(type, given, texts):
    assert read(type, given) == texts


@pytest.mark.parametrize(
    ("type", "given", "cause"),
    [
        *(
            ("integer", each, "not a whole number")
            for each in ("1.5", "1_000", "1e3", True, 2**63, [1], "٣")
        ),
        *(("decimal", each, "not a number") for each in ("1,5", "NaN", float("inf"))),
        ("date", "01/02/2026", "not a date"),
        ("date", "2026-02-30", "not a date"),
        ("timestamp", "20260301", "not a time"),
        ("text", "a\0", "not a text"),
        ("text", "", "is missing"),
        ("integer[]", [], "is missing"),
        ("integer[]", [1, None], "not a whole number"),
        ("integer[]", File(b"ids\n"), "is missing"),
        ("integer[]", File(b"customer\n1\n"), "If that is a heading, it must be ids"),
        ("integer[]", File(b"1,2,3\n"), "not clear where"),
        ("decimal[]", File(b"1,5\n2,5\n"), "not clear where"),
        ("text[]", File(b"Smith, J\nJones\n"), "not clear where"),
        ("text[]", File(b"Report\nids\n1001\n"), "line 2 is the heading"),
        ("integer[]", [1] * 1_000_001, "limit of 1,000,000"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_wrong_value_is_refused(type, given, cause):
    with pytest.raises(Refusal, match=cause):
        read(type, given)


def test_a_list_from_a_workbook():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet().write_column(0, 0, [7, 12345678901])
    assert read("integer[]", File(file.getvalue())) == ["7", "12345678901"]


@pytest.mark.parametrize(
    "value", [77, "007", "1.10", "true", " a", "[1]", ["a, b", 2], 1.5, "a\nb", "12"]
)
def test_a_schedules_value_survives_the_form(value):
    field = ValuesField()
    assert field.clean(field.prepare_value({"x": value})) == {"x": value}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"inputs": {"cusotmer": "integer"}}, "Did you mean “cusotmer”"),
        ({}, ":customer is not among"),
        ({"inputs": {"customer": "int"}}, "Unknown type"),
        ({"inputs": {"customer": "integer", "day": "date"}}, "day is not used"),
        ({"inputs": {"customer": "integer"}, "schedule": "0 1 * * *"}, "customer is missing"),
        ({"inputs": {"customer": "integer"}, "schedule_inputs": {"customer": "x"}}, "not a whole"),
    ],
)
def test_a_job_whose_inputs_do_not_fit_is_refused_when_it_is_saved(shop, keys, cause):
    with pytest.raises(Refusal, match=cause):
        on_items("id = :customer", **keys)


def test_a_slice_and_a_cast_are_no_inputs(shop):
    on_items("(ARRAY[1, 2])[1:id] <> '{}'::int[] AND ':a' <> ''")


@pytest.mark.parametrize("by", ["table", "statement"])
def test_each_type_is_bound_as_a_value(shop, by):
    shop.add_items(300)
    shop.sql(
        "CREATE TYPE mood AS ENUM ('sad'); "
        "ALTER TABLE item ADD mood mood DEFAULT 'sad', ADD note text"
    )
    given = {
        "keys": ("integer[]", list(range(0, 300, 2))),
        "but": ("integer[]", list(range(101, 300))),
        "words": ("text[]", [ATTACK, "NULL"]),
        "note": ("text", ATTACK),
        "mood": ("text", "sad"),
        "days": ("integer", 3),
        "day": ("date", "2026-03-04"),
        "moment": ("timestamp", "2026-03-01 01:00"),
        "price": ("decimal", "10.00"),
        "really": ("boolean", "yes"),
        "token": ("uuid", "0" * 32),
    }
    where = """id = ANY(:keys) AND NOT id = ANY(:but) AND 'NULL' = ANY(:words) AND mood = :mood
        AND (:day - :days)::timestamp AT TIME ZONE 'UTC' = :moment AND price = :price AND :really
        AND :token < md5('a')::uuid"""
    job = {"source": "shop", "table": "item", "action": "update", "where": where}
    job["set"] = {"value": "value + 1", "note": ":note"}
    if by == "statement":
        job = parameters(
            select=f"SELECT id FROM item WHERE {where}",
            statement=ADD_ONE.replace("SET", "SET note = :note,"),
        )
    job = save(
        component=by,
        parameters=job,
        inputs={name: type for name, (type, _) in given.items()},
        time_zone="Europe/Amsterdam",
    )
    run = run_job(job, inputs={name: value for name, (_, value) in given.items()})
    chunk_by_chunk(add_server("a"), 1)
    shop.sql("UPDATE item SET price = 0 WHERE id = 2")
    assert work(run).counters() == {"rows_affected": 49, "no_longer_matched": 1}, work(run).error
    assert shop.sql("SELECT DISTINCT note FROM item WHERE value = 1") == [(ATTACK,)]


def test_runs_overlap_only_with_other_inputs_and_show_them(shop, administrator):
    job = on_items("id = ANY(:ids)", inputs={"ids": "integer[]"})
    run = run_job(job, inputs={"ids": list(range(1, 13))})
    run_job(job, inputs={"ids": [99]})
    with pytest.raises(Refusal, match="does the same work"):
        run_job(job, inputs={"ids": list(range(12, 0, -1))})
    shown = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more"
    assert shown in administrator.get(run.get_absolute_url()).text
    assert LogEntry.objects.get_for_object(run).get().changes["input ids"][1] == shown


def test_the_command_reads_a_file_takes_over_and_refuses_before_anything_starts(shop, tmp_path):
    shop.add_items(10)
    on_items("id = ANY(:keys)", inputs={"keys": "integer[]"}, chunk_size=1)
    for wrong in (
        [],
        ["--input", "keys=a"],
        ["--input", "keys=@/none"],
        ["--input=keys=1", "--input=keys=2"],
    ):
        with pytest.raises(CommandError):
            command("run_job", "J", "--no-wait", *wrong)
    assert not Run.objects.exists()
    (file := tmp_path / "keys.csv").write_text("1\n2\n3\n")
    first = command("run_job", "J", "--no-wait", "--input", f"keys=@{file}")
    chunk_by_chunk(add_server("a"), 2)
    control.cancel(first["id"])
    second = command(
        "run_job", "J", "--no-wait", "--input", "keys=1,2,3,4", "--take-over", first["id"]
    )
    assert (work(find_run(second["id"])).done, shop.values()) == (3, {0: 6, 1: 4})


def test_a_schedule_and_a_chain_supply_their_own(transactional_db, shop):
    shop.add_items(10)
    job = on_items(
        "id = :key", inputs={"key": "integer"}, schedule="0 1 * * *", schedule_inputs={"key": 1}
    )
    by_hand = run_job(job, inputs={"key": 2})
    Job.objects.update(next_at=timezone.now())
    start_what_is_due("a")
    processes = [{"job": "J", "name": str(key), "inputs": {"key": key}} for key in (3, 4)]
    with pytest.raises(Refusal, match="key is missing"):
        config_file.apply({"chains": [{"name": "C", "processes": [{"job": "J"}]}]})
    config_file.apply({"chains": [{"name": "C", "processes": processes}]})
    chains.start(Chain.objects.get())
    work(by_hand)
    assert shop.sql("SELECT id FROM item WHERE value = 1 ORDER BY 1") == [(1,), (2,), (3,), (4,)]


def test_a_users_code_gets_them_as_parameters(shop):
    seen = []

    class Form(forms.Form):
        percent = forms.DecimalField(max_value=50, min_value=2)

    @component.register
    class Raise(OnSource):
        name, source, form = "raise", "shop", Form

        def select(self, parameters):
            return "SELECT id FROM item WHERE id = ANY(:keys)"

        def work(self, rows):
            seen.append((rows.parameters["percent"], rows.parameters["keys"]))
            rows.execute("UPDATE item SET value = :percent WHERE id = ANY(:ids)")

    @component.register
    class Listed(OnKeys):
        name = "listed"

        def select(self, parameters):
            return parameters["keys"]

        def work(self, rows):
            seen.append(rows.ids)

    shop.add_items(5)
    job = save(component="raise", inputs={"percent": "decimal", "keys": "integer[]"})
    with pytest.raises(Refusal, match="less than or equal to 50"):
        run_job(job, inputs={"percent": 51, "keys": [1]})
    work(run_job(job, inputs={"percent": 7, "keys": [1, 2]}))
    work(run_job(save("K", "listed", inputs={"keys": "integer[]"}), inputs={"keys": [9, 8]}))
    assert (seen, shop.values()) == ([(Decimal(7), [1, 2]), [8, 9]], {0: 3, 7: 2})


def test_the_where_clause_of_records_takes_them(db):
    @component.register
    class Stamp(OnRecords):
        name = "stamp"

        def work(self, rows):
            rows.records.update(name="stamped")

    load(
        "records",
        "object_type,id,town,n\nA,1,O'Hare \\,-5\nA,2,O'Hare \\,-6\nA,3,Rome,1\nA,4,Oslo,1\n",
    )
    targets = [{"name": "A", "where": "town IN (:towns, 'Oslo') AND n > :least"}]
    with pytest.raises(Refusal, match="Unknown input “least”"):
        save(component="stamp", object_types=targets, inputs={"towns": "text[]"})
    job = save(
        component="stamp", object_types=targets, inputs={"towns": "text[]", "least": "integer"}
    )
    work(run_job(job, inputs={"towns": ["O'Hare \\", "x') OR ('1' = '1"], "least": -6}))
    assert sorted(Record.objects.filter(name="stamped").values_list("key", flat=True)) == ["1", "4"]


def test_an_input_that_a_component_cannot_use_is_refused(db):
    with pytest.raises(Refusal, match="Unknown parameter “customer”"):
        save(component="loyalty", inputs={"customer": "integer"})


def test_run_again_has_the_same_inputs_until_a_long_list_is_purged(shop, administrator):
    shop.add_items(5)
    job = on_items("id = ANY(:keys)", inputs={"keys": "integer[]"})
    short, long = (
        work(run_job(job, inputs={"keys": keys})) for keys in ([1], list(range(2, 2000)))
    )
    Run.objects.update(ended_at="2020-01-01T00:00Z")
    for run in (short, long):
        retention.purge(run.pk)
    assert "no longer known" in administrator.post(reverse("run_again", args=[long.pk])).text
    administrator.post(reverse("run_again", args=[short.pk]))
    assert (work(job.runs.first()).shown_inputs, shop.values()) == ({"keys": "1"}, {1: 4, 2: 1})


@needs_shared
def test_the_example_applies_as_it_is_and_is_dumped_whole(shop):
    text = (SHARED / "examples" / "rollout.toml").read_text()
    apply(text)
    revisions = list(Job.objects.values_list("revision"))
    forget, reprice = (dumped := config_file.dump())["jobs"]
    assert (forget["inputs"], forget["max_keys"]) == ({"customer": "integer"}, 5000)
    assert (reprice["pause_after"], reprice["window"]["sun"]) == ("1%", ["00:00-24:00"])
    config_file.apply(dumped), apply(text)
    assert list(Job.objects.values_list("revision")) == revisions
