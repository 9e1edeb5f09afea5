"""Keys of every shape, for table jobs, statements and a user's own code."""

import pytest

from splitter.engine import component
from splitter.engine.runs import control
from splitter.engine.testing import run_component
from splitter.statement.authoring import OnSource
from tests.splitter.sources.support import start as start_statement
from tests.splitter.statement.table.support import contents, listed, run_job, start, undo
from tests.support.work import add_server, chunk_by_chunk, work

NASTY = """(ARRAY['a,b', 'NULL', '"q"', '{x}', 'back\\slash', ' ', '', '(ü)'])[1 + n % 8]"""
# The key's columns with their types, and its values for the row n.
KEYS = {
    "date": ({"a": "date"}, "date '2020-01-01' + n"),
    "moment": (
        {"a": "timestamptz"},
        "timestamptz '2020-10-25 00:00Z' + n * interval '7.000001 min'",
    ),
    "float": ({"a": "float8"}, "1 + n * 2.220446049250313e-16::float8"),
    "numeric": ({"a": "numeric"}, "n / 8.0"),
    "bytes": ({"a": "bytea"}, "int4send(n)"),
    "array": ({"a": "int[]"}, "ARRAY[n / 4, n % 4]"),
    "enum and text": (
        {"a": "mood", "b": "text"},
        f"(enum_range(NULL::mood))[1 + (n - 1) / 8], {NASTY}",
    ),
    "integers": ({"a": "int", "b": "smallint"}, "n / 4, n % 4"),
    "uuid and moment": (
        {"a": "uuid", "b": "timestamptz"},
        "md5(n % 3 || '')::uuid, to_timestamp(n)",
    ),
}


@pytest.fixture(params=KEYS)
def key(shop, request):
    """Makes the table `thing` of 24 rows, on a source whose own texts lose digits and swap days."""
    types, values = KEYS[request.param]
    key = ", ".join(types)
    columns = ", ".join(f"{name} {type}" for name, type in types.items())
    shop.sql(
        f"""CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
            CREATE TABLE thing ({columns},
                n int, value int DEFAULT 0 CHECK (value < 9), PRIMARY KEY ({key}));
            INSERT INTO thing SELECT {values}, n FROM generate_series(1, 24) AS n;
            ALTER ROLE shop SET extra_float_digits = 0;
            ALTER ROLE shop SET DateStyle = 'SQL, DMY'"""
    )
    return key


def values(shop):
    return dict(shop.sql("SELECT value, count(*) FROM thing GROUP BY 1"))


@pytest.mark.parametrize("by", ["table", "statement"])
def test_rows_that_stop_matching_or_fail_and_a_take_over_in_another_time_zone(shop, key, by):
    def begin(**engine):
        if by == "table":
            return start("update", engine, table="thing", where="n > 0", set={"value": "value + 1"})
        return start_statement(
            {"chunk_size": 10, **engine},
            select=f"SELECT {key} FROM thing WHERE n > 0",
            statement=f"UPDATE thing SET value = value + 1 WHERE ({key}) = ANY(:ids)",
        )

    server, run = add_server("a"), begin()
    chunk_by_chunk(server, 1)
    shop.sql("UPDATE thing SET n = 0 WHERE n = 5; UPDATE thing SET value = 8 WHERE n = 17")
    run = work(run)
    assert run.counters() == {"rows_affected": 22, "no_longer_matched": 1}, run.error
    assert (run.failed, len(listed(run)), values(shop)) == (1, 2, {0: 1, 1: 22, 8: 1})
    control.retry(run.pk)
    assert work(run).failed == 1
    shop.sql(
        "UPDATE thing SET value = 0 WHERE n = 17; ALTER ROLE shop SET TimeZone = 'Asia/Tehran'"
    )
    assert (work(begin(take_over=run.pk)).done, values(shop)) == (1, {0: 1, 1: 23})


@pytest.mark.parametrize("job", ["update", "archive elsewhere"])
def test_a_job_is_undone(shop, vault, key, job):
    vault.sql("CREATE SCHEMA archive; CREATE TYPE archive.mood AS ENUM ('sad', 'fine', 'glad')")
    shop.sql("ALTER ROLE shop SET search_path = public, archive")
    before = contents(shop, ["thing"])
    own = {"set": {"value": "n % 7 + 1"}} if job == "update" else {"children": []}
    run = run_job(job, table="thing", where="n > 3", **own)
    assert (run.counters(), values(shop)[0]) == ({"rows_affected": 21}, 3), run.error
    assert undo(run).counters() == {"restored": 21, "changed_since": 0}
    assert contents(shop, ["thing"]) == before


def test_a_users_code_gets_the_keys_in_their_own_types(shop, key, monkeypatch):
    shop.sql("ALTER ROLE shop RESET ALL")
    seen = []

    class Bump(OnSource):
        name, source, chunk_size = "bump_things", "shop", 10

        def select(self, parameters):
            return f"SELECT {key} FROM thing WHERE value = 0"

        def work(self, rows):
            seen.extend(rows.ids)
            rows.execute(f"UPDATE thing SET value = value + 1 WHERE ({key}) IN ({rows.sql})")

    monkeypatch.setitem(component.registry, Bump.name, Bump())
    assert (run_component(Bump.name).state, values(shop)) == ("succeeded", {1: 24})
    rows = shop.sql(f"SELECT {key} FROM thing ORDER BY {key}")
    assert seen == [row if len(row) > 1 else row[0] for row in rows]


@pytest.mark.parametrize(
    "condition",
    ["(a, b) IN (:ids)", "(a, b) IN (SELECT * FROM unnest(:ids))", "(t.a, t.b) = any (:ids)"],
)
def test_the_ways_to_compare_a_key_of_two_columns(shop, condition):
    shop.sql(
        """CREATE TABLE thing (a int, b text, value int DEFAULT 0, PRIMARY KEY (a, b));
           INSERT INTO thing SELECT n / 4, n % 4 FROM generate_series(1, 24) AS n"""
    )
    statement = f"UPDATE thing t SET value = value + 1 WHERE {condition}"
    work(
        start_statement(
            {"chunk_size": 5}, select="SELECT a, b FROM thing WHERE b > '0'", statement=statement
        )
    )
    assert values(shop) == {0: 6, 1: 18}


@pytest.mark.parametrize("name", ['"Odd $1"."My: ""%s"" table"', 'Odd $1.My: "%s" table'])
def test_a_partitioned_table_with_quoted_names(shop, name):
    table = '"Odd $1"."My: ""%s"" table"'
    shop.sql(
        f"""DROP SCHEMA IF EXISTS "Odd $1" CASCADE; CREATE SCHEMA "Odd $1";
            CREATE TABLE {table} ("Day" date, "select" int, "A %b" int,
                PRIMARY KEY ("select", "Day")) PARTITION BY RANGE ("Day");
            CREATE TABLE early PARTITION OF {table} FOR VALUES FROM (MINVALUE) TO ('2020-01-10');
            CREATE TABLE late PARTITION OF {table} DEFAULT;
            INSERT INTO {table} SELECT date '2020-01-01' + n, n % 2, n
            FROM generate_series(1, 20) n;
            CREATE TABLE part ("Day" date, "select" int,
                FOREIGN KEY ("select", "Day") REFERENCES {table}) PARTITION BY HASH ("Day");
            CREATE TABLE part_0 PARTITION OF part FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE part_1 PARTITION OF part FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            INSERT INTO part SELECT "Day", "select" FROM {table}"""
    )
    total = f'SELECT sum("A %b"), (SELECT count(*) FROM part) FROM {table}'
    update = run_job(table=name, where="", set={"A %b": '"A %b" + 100'})
    assert shop.sql(total) == [(2210, 20)], update.error
    archive = run_job("archive", table=name, where='"A %b" > 105', children=["part"])
    assert archive.counters() == {"rows_affected": 15, "part": 15}, archive.error
    undo(archive), undo(update)
    assert shop.sql(total) == [(210, 20)]
    shop.sql('DROP SCHEMA "Odd $1" CASCADE')


@pytest.mark.parametrize("job", ["delete", "archive", "archive elsewhere"])
def test_a_table_without_a_key(shop, vault, job):
    shop.sql("CREATE TABLE log AS SELECT n % 6 AS kind, '{}'::json FROM generate_series(1, 60) n")
    before = contents(shop, ["log"])
    run = run_job(job, table="log", where="kind > 1", children=[])
    assert (run.counters(), shop.sql("SELECT count(*) FROM log")) == (
        {"rows_affected": 40},
        [(20,)],
    )
    assert undo(run).counters()["restored"] == 40
    assert undo(run).total == 0
    assert contents(shop, ["log"]) == before
    assert contents(vault if "else" in job else shop, ["log"], "archive") == {"log": []}


def test_a_row_that_takes_the_place_of_a_selected_one_is_not_deleted(shop):
    shop.sql("CREATE TABLE log AS SELECT generate_series(1, 5) AS n")
    run = start("delete", table="log", where="true", children=[])
    chunk_by_chunk(add_server("a"), 1)
    for statement in ("DELETE FROM log WHERE n = 2", "VACUUM log", "INSERT INTO log VALUES (9)"):
        shop.sql(statement)
    assert work(run).counters() == {"rows_affected": 4, "no_longer_matched": 1}
    assert shop.sql("SELECT ctid::text, n FROM log") == [("(0,2)", 9)]


def test_a_unique_index_or_the_jobs_own_key_stands_in_for_a_primary_key(shop):
    shop.sql("CREATE TABLE thing AS SELECT n, n AS m, 0 AS value FROM generate_series(1, 24) n")
    job = {"table": "thing", "where": "", "set": {"value": "value + 1"}}
    shop.sql("CREATE UNIQUE INDEX ON thing (n)")
    assert "name as key the columns" in run_job(**job).error
    shop.sql("ALTER TABLE thing ALTER n SET NOT NULL")
    assert run_job(**job).done == run_job(**job, key=["m"]).done == 24
    shop.sql("UPDATE thing SET m = 1 WHERE n = 2")
    assert "several rows have the same" in run_job(**job, key=["m"]).error
    shop.sql("UPDATE thing SET m = NULL WHERE n = 2")
    assert "NULL in a row that matches" in run_job(**job, key=["m"]).error
    assert values(shop) == {2: 24}
