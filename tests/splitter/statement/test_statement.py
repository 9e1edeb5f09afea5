"""What an SQL job does with good, bad and dangerous SQL."""

from contextlib import nullcontext

import pytest

from console.kit.refusal import Refusal
from splitter.engine.models import Job
from splitter.engine.request import Request
from splitter.engine.runs import control
from splitter.engine.runs.summary import notes
from splitter.engine.start import distribute_data, run_job
from splitter.statement.rehearsal.component import request_for
from tests.splitter.sources.support import ADD_ONE, add_one, parameters, start
from tests.support.cluster import eventually
from tests.support.work import (
    SHARED,
    add_server,
    apply,
    assert_invariants,
    command,
    configure,
    exported,
    needs_shared,
    work,
)


@pytest.mark.parametrize(
    ("type", "key"),
    [
        ("smallint", "n"),
        ("integer", "-n"),
        ("bigint", "n + 2 ^ 40"),
        ("uuid", "md5(n::text)::uuid"),
        (
            "text",
            """(ARRAY['NULL', '', ' ', 'a,"b\\', '{%s}', 'é'])[n % 6 + 1]
               || repeat('x', (n - 1) / 6)""",
        ),
        ("varchar(9)", "n"),
        ("char(9)", "n"),
    ],
)
def test_each_row_is_changed_once_and_ids_has_the_keys_type(shop, type, key):
    shop.add_items(125, type, key)
    add_server("a")
    configure(a=2)
    same_type = "pg_typeof(:ids) = pg_typeof(ARRAY[id])"
    run = work(start(statement=f"{ADD_ONE} AND {same_type};"))
    assert (run.state, run.counters(), shop.values()) == (
        "succeeded",
        {"rows_affected": 125},
        {1: 125},
    )
    assert_invariants()


def test_repeated_keys_count_once_and_null_keys_are_reported(shop):
    shop.add_items(100)
    select = "SELECT id FROM item UNION ALL VALUES (1), (1), (NULL), (NULL), (NULL) -- all"
    run = work(start(select=select))
    assert (run.total, shop.values()) == (100, {1: 100})
    assert "3 rows with a NULL key" in notes(run)[0] and "a key in 2 rows" in notes(run)[1]


def test_a_key_repeated_across_pages_or_in_another_spelling_counts_once(shop, monkeypatch):
    monkeypatch.setattr("splitter.sources.selections.selected.PAGE", 3)
    shop.as_superuser("CREATE EXTENSION citext")
    shop.add_items(20, "citext", "'Key ' || n")
    spellings = (
        "LATERAL (VALUES (id), (upper(id)::citext), (id), (lower(id)::citext)) AS each (key)"
    )
    run = work(start({"chunk_size": 1}, select=f"SELECT key FROM item, {spellings}"))
    assert (run.total, shop.values()) == (20, {1: 20})
    assert "a key in 60 rows" in notes(run)[0]


def test_an_empty_selection_succeeds(shop):
    shop.add_items(5)
    run = work(start(select="SELECT id FROM item WHERE id::text LIKE '%:x%'"))
    assert (run.state, run.total) == ("succeeded", 0)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"select": "SELECT id, value FROM item"}, "gives 2 columns, and the statement compares 1"),
        ({"select": "SELECT current_date"}, "operator does not exist: bigint = date"),
        ({"select": "SELECT (id, value) FROM item"}, "must give the key's columns"),
        ({"select": "SELECT id FROM items"}, 'relation "items" does not exist'),
        ({"select": "SELECT wipe()"}, "read-only transaction"),
        ({"select": "WITH d AS (DELETE FROM item RETURNING id) TABLE d"}, "data-modifying"),
        ({"select": "SELECT 1 FROM pg_sleep(9)", "select_timeout": 0.1}, "select_timeout is 0.1 s"),
        ({"statement": ADD_ONE.replace("+ 1", "+ one")}, 'column "one" does not exist'),
        ({"statement": f"{ADD_ONE} OR value = 0"}, "stray OR"),
        ({"statement": ADD_ONE.replace("id =", "id / 3 =")}, "changed 118 rows for 50 keys"),
        ({"statement": "SELECT :ids, pg_sleep(9)", "statement_timeout": 0.1}, "a statement 0.1 s"),
    ],
)
def test_wrong_sql_stops_the_run_and_changes_nothing(shop, given, cause):
    shop.add_items(120)
    shop.sql("CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM item RETURNING 1'")
    run = work(start(**given))
    assert (run.state, run.failed, shop.values()) == ("failed", 0, {0: 120})
    assert cause in run.error


def test_a_job_may_allow_more_rows_than_keys(shop):
    shop.add_items(120)
    run = work(
        start(
            select="SELECT id % 3 FROM item",
            statement=ADD_ONE.replace("id =", "id % 3 ="),
            allow_more_rows=True,
        )
    )
    assert (run.done, run.counters(), shop.values()) == (3, {"rows_affected": 120}, {1: 120})


def test_bad_rows_are_isolated_and_retried_alone(shop):
    shop.add_items(120)
    shop.sql(
        """UPDATE item SET ceiling = 0 WHERE id = 7;
           CREATE TABLE allowed AS SELECT id, generate_series(0, 1) AS value FROM item;
           DELETE FROM allowed WHERE (id, value) = (60, 1);
           ALTER TABLE allowed ADD PRIMARY KEY (id, value);
           ALTER TABLE item ADD FOREIGN KEY (id, value) REFERENCES allowed INITIALLY DEFERRED"""
    )
    run = work(start())
    assert (run.state, shop.values()) == ("partial", {0: 2, 1: 118})
    first, second = exported("failures", run)
    assert (first["id"], second["id"]) == ("7", "60") and "foreign key" in second["error"]
    shop.sql("UPDATE item SET ceiling = 9; INSERT INTO allowed VALUES (60, 1)")
    control.retry(run.pk)
    assert (work(run).state, shop.values()) == ("succeeded", {1: 120})
    assert_invariants()


@pytest.mark.parametrize("then", ["retry", "take over"])
def test_what_the_failure_limit_left_undone_is_done_once(shop, then):
    shop.add_items(120, "uuid", "md5(n::text)::uuid")
    shop.sql("UPDATE item SET ceiling = 0 WHERE id::text LIKE '%a'")
    run = work(start({"failure_limit": 2}))
    assert (run.state, run.failed, run.done) == ("partial", 2, shop.values()[1])
    shop.sql("UPDATE item SET ceiling = 9")
    if then == "retry":
        control.retry(run.pk)
    else:
        run = start({"take_over": run.pk})
    assert (work(run).state, shop.values()) == ("succeeded", {1: 120})
    assert_invariants()


def test_without_the_right_to_keep_receipts(shop, monkeypatch):
    shop.add_items(10)
    shop.as_superuser(
        """CREATE ROLE "a clerk" LOGIN; GRANT CONNECT ON DATABASE shop TO "a clerk";
           GRANT USAGE ON SCHEMA public TO PUBLIC; GRANT SELECT, UPDATE ON item TO PUBLIC"""
    )
    monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", shop.url_of("a%20clerk"))
    refused = work(start())
    assert (refused.state, shop.values()) == ("failed", {0: 10})
    assert (work(start(safe_to_repeat=True)).state, shop.values()) == ("succeeded", {1: 10})
    shop.sql(refused.error.partition("owner run: ")[2])
    control.retry(refused.pk, confirmed=True)
    assert (work(refused).state, shop.values()) == ("succeeded", {2: 10})


def test_run_again_counts_the_rows_that_would_be_done_twice(shop, administrator, monkeypatch):
    shop.add_items(120)
    run = work(start(select="SELECT id FROM item WHERE value < ceiling AND id <= 100"))
    shop.sql("UPDATE item SET ceiling = 1 WHERE id <= 30")
    assert "70 of the 100 rows" in administrator.get(f"/runs/{run.pk}/again/").text
    monkeypatch.delenv("LOADSPLITTER_SOURCE_SHOP")
    assert "Up to that many" in administrator.get(f"/runs/{run.pk}/again/").text


def test_a_worker_leaves_no_session_behind(shop):
    shop.add_items(10)
    assert work(add_one()).state == "succeeded"
    eventually(lambda: not shop.sessions(), seconds=5)


@needs_shared
def test_the_example_applies_before_its_source_is_set(shop, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("LOADSPLITTER_SOURCE_SHOP")
        apply((SHARED / "examples/statement.toml").read_text())
        with pytest.raises(Refusal, match="set LOADSPLITTER_SOURCE_SHOP"):
            run_job(Job.objects.get())
    shop.add_items(1001)
    shop.sql("ALTER TABLE item RENAME value TO version")
    run = work(run_job(Job.objects.get()))
    assert [task["done"] for task in command("runs", "show", run.pk)["tasks"]] == [500, 501]
    assert shop.sql("SELECT DISTINCT version FROM item") == [(1,)]


def test_a_take_over_is_rehearsed_and_run_again_with_the_right_counts(shop, administrator):
    shop.add_items(120)
    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 81")
    first = work(start({"failure_limit": 1}))
    shop.sql("UPDATE item SET ceiling = 9")
    wanted = Request("statement", parameters=parameters(), take_over=first.pk)
    report = work(distribute_data(request_for(wanted))).steps.get().context
    assert (report["rows"], report["rows_affected"]) == (40, 40)
    second = work(distribute_data(wanted))
    for run in (first, second):
        page = administrator.get(f"/runs/{run.pk}/again/").text
        assert f"120 of the 120 rows that runs {first.pk}, {second.pk} did" in page


def test_keys_that_were_done_in_one_table_are_not_left_out_of_another(shop):
    shop.add_items(120)
    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 81")
    first = work(start())
    with pytest.raises(Refusal, match="was about item, and this request is about cart"):
        start({"take_over": first.pk}, statement="DELETE FROM cart WHERE id = ANY(:ids)")


@pytest.mark.parametrize(
    ("statement", "is_other_work"),
    [
        (ADD_ONE.replace("+ 1", "+ 2"), False),
        (ADD_ONE.replace("item", "eu.item"), True),
        (ADD_ONE.replace("value", "price"), True),
        ("DELETE FROM item WHERE id = ANY(:ids)", True),
        ("CALL anything(:ids)", True),
    ],
)
def test_another_job_takes_over_only_the_same_kind_of_work(shop, statement, is_other_work):
    shop.add_items(120)
    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 81")
    wanted = Request(
        "statement", parameters=parameters(statement=statement), take_over=work(start()).pk
    )
    job = Job.objects.create(name="Replacement", component="statement")
    with pytest.raises(Refusal, match="do not mean the same") if is_other_work else nullcontext():
        distribute_data(wanted, job=job)


def test_the_same_sql_is_the_same_work_however_it_is_spaced_or_limited(shop):
    run = start()
    with pytest.raises(Refusal, match=f"Run {run.pk} "):
        start(select="select id\nFROM item; -- all", lock_timeout=9, recheck=False)
