from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from console.kit.models import Token
from console.kit.refusal import Refusal
from splitter.engine.models import Job, Run
from splitter.engine.runs import control, retention
from splitter.engine.runs.summary import find_run, notes
from splitter.engine.start import run_job as start_job
from splitter.engine.start import undo_run
from splitter.statement.table import expiry
from tests.splitter.statement.table.support import (
    EMPTY,
    JOBS,
    add_orders,
    archived,
    contents,
    listed,
    request,
    run_job,
    start,
    undo,
)
from tests.support.work import add_server, chunk_by_chunk, command, work

VALUES = {
    "numbers int[]": ["'[0:1]={1,NULL}'", "'{{1,2},{3,4}}'", "'{}'"],
    "texts text[]": ["""ARRAY['NULL', NULL, '"{,\\']""", "ARRAY['']"],
    "plain json": ["""'{"b": 1.0,  "b": 2}'""", "'null'"],
    "parsed jsonb": ["'null'", "'[1.10]'"],
    "ratio float8": ["0.1::float8 + 0.2", "'-0'", "'NaN'", "5e-324"],
    "single real": ["1.0000001"],
    "exact numeric": ["1.500", "'Infinity'"],
    "span interval": ["'1 mon -30 days -0.000001 s'"],
    "moment timestamptz": ["'2020-02-03 04:05:06.789012+03'", "'-infinity'"],
    "day date": ["'2020-02-03'", "'0044-03-15 BC'"],
    "bytes bytea": ["'\\x005c22'"],
    "place point": ["'(0.1,0.30000000000000004)'"],
    "code char(4)": ["'a'", "''"],
    "words text": ["''", "'NULL'", "E' \\\\N\\n'"],
    "bits bit(3)": ["B'101'"],
    "days daterange": ["'[2020-02-03,)'", "'empty'"],
}


@pytest.mark.parametrize("job", JOBS)
def test_every_value_comes_back_exactly(shop, vault, job):
    cells = []
    for column, values in VALUES.items():
        cases = (f"WHEN {n} THEN ({each})::{column.split()[1]}" for n, each in enumerate(values))
        cells.append(f"CASE n {' '.join(cases)} END")
    names = [column.split()[0] for column in VALUES]
    shop.sql(
        f"""CREATE TABLE thing (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                {", ".join(VALUES)}, size int GENERATED ALWAYS AS (length(words)) STORED);
            INSERT INTO thing ({", ".join(names)})
            SELECT {", ".join(cells)} FROM generate_series(0, 4) AS n;
            ALTER ROLE shop SET extra_float_digits = -3; ALTER ROLE shop SET DateStyle = 'SQL, DMY';
            ALTER ROLE shop SET IntervalStyle = sql_standard"""
    )
    before = contents(shop, ["thing"])
    changes = {**dict.fromkeys(names, "NULL"), "ratio": "1 / 3::float8", "moment": "now()"}
    own = {"set": changes} if job == "update" else {"children": []}
    run = run_job(job, table="thing", where="true", **own)
    assert contents(shop, ["thing"]) != before, run.error
    assert job in ("update", "delete") or archived(shop, vault, ["thing"]) == before
    shop.sql(
        "ALTER ROLE shop SET DateStyle = 'SQL, MDY'; ALTER ROLE shop SET TimeZone = 'Asia/Tokyo'"
    )
    assert undo(run).counters() == {"restored": 5, "changed_since": 0}
    shop.sql("ALTER ROLE shop SET DateStyle = 'SQL, DMY'; ALTER ROLE shop RESET TimeZone")
    assert contents(shop, ["thing"]) == before


def test_only_rows_that_still_hold_what_was_written_are_restored(shop):
    add_orders(shop)
    run = run_job(set={"version": "version + 1", "region": "'north'"})
    shop.sql(
        """UPDATE orders SET region = 'south' WHERE id = 1; DELETE FROM orders WHERE id = 3;
           UPDATE orders SET status = 'edited' WHERE id = 2"""
    )
    undone = undo(run)
    assert (undone.state, undone.counters()) == ("succeeded", {"restored": 28, "changed_since": 2})
    assert set(listed(undone)) == {"1", "3"}
    assert shop.sql("SELECT status, version, region FROM orders WHERE id < 3 ORDER BY id") == [
        ("done", 1, "south"),
        ("edited", 0, None),
    ]


def test_a_second_undo_does_not_take_back_a_later_run(shop):
    add_orders(shop)
    undo(first := run_job())
    run_job()
    assert notes(undo(first)) == ["An earlier undo has restored 30 of the rows."]
    assert shop.sql("SELECT DISTINCT version FROM orders") == [(1,)]


@pytest.mark.parametrize("job", ["delete", "archive", "archive elsewhere"])
def test_a_reused_key_and_a_missing_parent_are_listed_and_can_be_tried_again(shop, vault, job):
    add_orders(shop, 10)
    before, run = contents(shop), run_job(job)
    shop.sql("INSERT INTO orders (id) VALUES (2); DELETE FROM customer WHERE id = 3")
    undone = undo(run)
    assert (undone.state, undone.counters()) == ("succeeded", {"restored": 7, "changed_since": 3})
    reasons = listed(undone)
    assert "in use again" in reasons["2"] and "orders_customer_id_fkey" in reasons["8"]
    assert shop.sql("SELECT FROM line WHERE order_id IN (2, 3, 8)") == []
    assert len(archived(shop, vault)["line"]) == (0 if job == "delete" else 6)
    shop.sql("DELETE FROM orders WHERE id = 2; INSERT INTO customer VALUES (3)")
    assert undo(run).counters()["restored"] == 3
    assert (contents(shop), archived(shop, vault)) == (before, EMPTY)


@pytest.mark.parametrize("job", ["archive", "archive elsewhere"])
def test_what_was_erased_from_the_archive_does_not_come_back(shop, vault, job):
    add_orders(shop, 10)
    run = run_job(job)
    (vault if "else" in job else shop).sql("UPDATE archive.remark SET text = '' WHERE order_id = 4")
    assert "archive.remark has been changed" in listed(undo(run))["4"]
    assert [len(rows) for rows in archived(shop, vault).values()] == [1, 2, 2]


def test_a_key_that_fails_is_listed_by_its_own_name_and_retried(shop):
    add_orders(shop)
    run = run_job()
    shop.sql("ALTER TABLE orders ADD CONSTRAINT moved_on CHECK (id <> 7 OR version > 0)")
    undone = undo(run)
    assert (undone.state, set(listed(undone))) == ("partial", {"7"})
    shop.sql("ALTER TABLE orders DROP CONSTRAINT moved_on")
    assert undo(run).counters()["restored"] == 1
    run_job()
    control.retry(undone.pk)
    assert (work(undone).state, shop.sql("SELECT DISTINCT version FROM orders")) == (
        "succeeded",
        [(1,)],
    )


def test_a_column_that_was_dropped_since_stops_the_undo(shop):
    add_orders(shop)
    run = run_job("delete")
    shop.sql("ALTER TABLE line DROP amount")
    assert "line lacks the column amount" in undo(run).error
    assert contents(shop) == EMPTY


def test_a_run_is_undone_once_it_has_ended_and_then_does_not_go_on(shop):
    add_orders(shop)
    run = start()
    chunk_by_chunk(add_server("a"), 2)
    with pytest.raises(Refusal, match="Let it end"):
        undo_run(find_run(run.pk))
    control.stop(run.pk, "Stopped.")
    undoing = undo_run(run)
    with pytest.raises(Refusal, match="same work"):
        undo_run(run)
    assert work(undoing).counters()["restored"] == 10
    for go_on in (lambda: control.retry(run.pk), lambda: start(engine={"take_over": run.pk})):
        with pytest.raises(Refusal, match=f"Run {undoing.pk} undoes"):
            go_on()
    with pytest.raises(Refusal, match="itself an undo"):
        undo_run(undoing)


def test_a_run_that_kept_nothing_leaves_nothing_and_cannot_be_undone(shop):
    add_orders(shop)
    with pytest.raises(Refusal, match="undo_days was 0"):
        undo_run(run_job(undo_days=0))
    assert shop.sql("SELECT to_regclass('loadsplitter_runs.kept')") == [(None,)]


def test_old_values_go_when_their_days_are_over_and_retention_waits_for_that(shop):
    def after(days):
        Run.objects.filter(pk=run.pk).update(ended_at=timezone.now() - timedelta(days=days))
        expiry.remove_old_values("shop")
        retention.purge(run.pk)
        kept = shop.sql(
            "SELECT DISTINCT run FROM loadsplitter_runs.kept WHERE run = %s", [run.uuid]
        )
        return bool(kept), find_run(run.pk).purged

    add_orders(shop)
    run, other = run_job(undo_days=40), run_job()
    assert after(39) == (True, False)
    assert after(41) == (False, True)
    with pytest.raises(Refusal, match="could be undone until"):
        undo_run(find_run(run.pk))
    assert undo(other).counters()["restored"] == 30


def test_the_values_of_a_run_that_is_not_known_here_go_by_their_own_age(shop):
    add_orders(shop)
    run_job()
    shop.sql("UPDATE loadsplitter_runs.kept SET run = md5(batch)::uuid")
    shop.sql("UPDATE loadsplitter_runs.kept SET kept_at = '2020-01-01' WHERE '1' = ANY(keys)")
    expiry.remove_old_values("shop")
    assert shop.sql("SELECT count(DISTINCT batch) FROM loadsplitter_runs.kept") == [(2,)]


def test_an_operator_undoes_a_saved_jobs_run_and_no_other(shop, client_in):
    add_orders(shop)
    job = Job.objects.create(name="Bump", component="table", parameters=request().parameters)
    saved, unsaved = work(start_job(job)), run_job()
    operator = client_in("Operator")
    assert operator.post(reverse("undo_table", args=[unsaved.pk])).status_code == 403
    user = operator.get("/").context["user"]
    headers = {"Authorization": f"Bearer {Token.objects.issue(user, 'test')}"}
    assert operator.post(f"/api/runs/{unsaved.pk}/undo", headers=headers).status_code == 403
    work(find_run(command("runs", "undo", unsaved.pk, "--no-wait")["id"]))
    answer = operator.post(f"/api/runs/{saved.pk}/undo", headers=headers)
    assert work(find_run(answer.json()["id"])).title == f"Undo of run {saved.pk}"
    assert shop.sql("SELECT DISTINCT version FROM orders") == [(0,)]


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("type", ["bpchar", "outer_code"])
def test_trailing_spaces_are_part_of_a_value(shop, vault, job, type):
    domains = """DROP DOMAIN IF EXISTS code CASCADE;
                 CREATE DOMAIN code AS bpchar; CREATE DOMAIN outer_code AS code"""
    shop.sql(domains), vault.sql(domains)
    shop.sql(
        f"""CREATE TABLE thing (id {type} PRIMARY KEY, name {type});
            INSERT INTO thing VALUES ('a ', 'x  '), ('b', NULL), (' ', ' ')"""
    )
    before = contents(shop, ["thing"])
    own = {"set": {"name": "'new '"}} if job == "update" else {"children": []}
    run = run_job(job, table="thing", where="true", **own)
    assert job in ("update", "delete") or archived(shop, vault, ["thing"]) == before
    assert (undo(run).counters()["restored"], contents(shop, ["thing"])) == (3, before)


def emptied(shop, job, type, values):
    """Runs a job that takes these values out of the column `thing.value`."""
    shop.sql(f"CREATE TABLE thing (id serial PRIMARY KEY, value {type})")
    for value in values:
        shop.sql("INSERT INTO thing (value) VALUES (%s)", [value])
    own = {"set": {"value": "NULL"}} if job == "update" else {"children": []}
    return contents(shop, ["thing"]), run_job(job, table="thing", where="true", **own)


@pytest.mark.parametrize(
    ("job", "wide", "narrow", "fitting", "other"),
    [
        ("update", "numeric(6,3)", "numeric(6,1)", "1.5", "1.55"),
        ("delete", "numeric[]", "numeric(6,1)[]", "{1.5}", "{1.55}"),
        ("update", "timestamptz", "timestamptz(0)", "2020-01-01 10:00Z", "2020-01-01 10:00:00.4Z"),
        ("delete", "timestamp", "date", "2020-01-01", "2020-01-01 10:00"),
        ("delete", "float8", "real", "0.5", "0.123456789012"),
        ("update", "text", "varchar(3)", "abc", "abc  "),
        ("delete", "varchar(9)", "varchar(3)", "abc", "abcd"),
    ],
)
def test_a_value_that_its_column_would_now_round_or_cut_waits_until_it_fits(
    shop, job, wide, narrow, fitting, other
):
    before, run = emptied(shop, job, wide, [fitting, other, None])
    shop.sql(f"ALTER TABLE thing ALTER value TYPE {narrow}; ALTER ROLE shop SET TimeZone = 'Japan'")
    undone = undo(run)
    assert (undone.counters()["restored"], set(listed(undone))) == (2, {"2"})
    assert "value of thing cannot hold the old value" in listed(undone)["2"]
    shop.sql(f"ALTER TABLE thing ALTER value TYPE {wide}; ALTER ROLE shop RESET TimeZone")
    control.retry(undone.pk)
    assert (work(undone).state, contents(shop, ["thing"])) == ("succeeded", before)


@pytest.mark.parametrize(
    ("old", "new", "value", "expected"),
    [("int", "numeric(6,2)", "1", "1.00"), ("date", "timestamp", "epoch", "1970-01-01 00:00:00")],
)
def test_a_column_that_was_widened_takes_its_old_values(shop, old, new, value, expected):
    _, run = emptied(shop, "delete", old, [value])
    shop.sql(f"ALTER TABLE thing ALTER value TYPE {new}")
    assert (undo(run).state, shop.sql("SELECT value::text FROM thing")) == (
        "succeeded",
        [(expected,)],
    )


def test_a_wider_scale_is_no_change_of_what_was_written(shop):
    shop.add_items(2)
    run = run_job(table="item", where="true", set={"value": "7"})
    shop.sql("ALTER TABLE item ALTER value TYPE numeric(6,2)")
    shop.sql("UPDATE item SET value = 7.01 WHERE id = 2")
    assert undo(run).counters() == {"restored": 1, "changed_since": 1}
    assert shop.sql("SELECT value::text FROM item ORDER BY id") == [("0.00",), ("7.01",)]


@pytest.mark.parametrize("is_unique", [False, True])
def test_the_right_to_update_the_set_column_is_enough(shop, is_unique):
    shop.add_items(2)
    shop.sql("UPDATE item SET value = id")
    if is_unique:
        shop.sql("CREATE UNIQUE INDEX ON item (value)")
    shop.sql("REVOKE ALL ON item FROM shop; GRANT SELECT, UPDATE (value) ON item TO shop")
    before, run = (
        contents(shop, ["item"]),
        run_job(table="item", where="true", set={"value": "-id"}),
    )
    assert run.state == "succeeded", run.error
    assert (undo(run).state, contents(shop, ["item"])) == ("succeeded", before)


def undone_after_altering(shop, vault, job, old, new, value):
    """Gives the counters of an undo, once the table and its archive have had a migration."""
    shop.sql(f"CREATE TABLE thing (id serial PRIMARY KEY, value {old})")
    shop.sql("INSERT INTO thing (value) VALUES (%s), (NULL)", [value])
    own = {"set": {"value": "value"}} if job == "update" else {"children": []}
    run = run_job(job, table="thing", where="true", **own)
    for database, table in [(shop, "thing"), (shop, "archive.thing"), (vault, "archive.thing")]:
        database.sql(f"ALTER TABLE IF EXISTS {table} ALTER value TYPE {new}")
    return undo(run).counters()


@pytest.mark.parametrize("job", ["update", "archive", "archive elsewhere"])
@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("int", "numeric(8,2)", "1"),
        ("numeric(6,1)[]", "numeric(8,2)[]", "{1.5}"),
        ("real", "float8", "0.1"),
    ],
)
def test_a_wider_type_is_no_change_of_a_row_or_of_its_copy(shop, vault, job, old, new, value):
    counters = undone_after_altering(shop, vault, job, old, new, value)
    assert counters == {"restored": 2, "changed_since": 0}
    assert archived(shop, vault, ["thing"]) == {"thing": []}


@pytest.mark.parametrize("job", ["update", "archive"])
def test_json_goes_back_into_a_column_that_has_become_jsonb(shop, vault, job):
    counters = undone_after_altering(shop, vault, job, "json", "jsonb", '{"b":1,"a":2.50}')
    assert counters == {"restored": 2, "changed_since": 0}
    assert shop.sql("SELECT value::text FROM thing WHERE id = 1") == [('{"a": 2.50, "b": 1}',)]
