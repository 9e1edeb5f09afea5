"""Triggers, policies, partitions and keys that could make a job do other than it says."""

import threading

import pytest

from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.models import Chain, Run
from splitter.engine.request import Request
from splitter.engine.routines import chains
from splitter.engine.runs import control
from splitter.engine.runs.summary import notes
from splitter.engine.start import distribute_data
from splitter.sources.receipts import chunk_receipts
from tests.splitter.sources.receipts.test_once import restored_afterwards
from tests.splitter.statement.table.support import contents, listed, undo
from tests.support.cluster import eventually
from tests.support.work import add_server, apply, chunk_by_chunk, command, go_on, work

TWO_TABLES = """
    CREATE TABLE a (id int PRIMARY KEY, n int DEFAULT 0);
    INSERT INTO a SELECT generate_series(1, 4);
    CREATE TABLE b (a int REFERENCES a); CREATE INDEX ON b (a)
"""
ARCHIVE = """
    CREATE SCHEMA archive; CREATE TABLE archive.a (id int PRIMARY KEY, n int);
    CREATE TABLE archive.b (a int REFERENCES archive.a)
"""


def trigger(event, body):
    return f"""
        CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
        CREATE TRIGGER meddle BEFORE {event} FOR EACH ROW EXECUTE FUNCTION meddle()
    """


def selected(action, **given):
    """Starts a job on the table `a`, and lets it select its keys."""
    given = {
        "source": "shop",
        "table": "a",
        "action": action,
        "where": "true",
        "undo_days": 1,
        **given,
    }
    run = distribute_data(Request("table", parameters=given))
    chunk_by_chunk(add_server(f"server {run.pk}"), 1)
    return run


def job(action, **given):
    return work(selected(action, **given))


@pytest.mark.parametrize(
    ("action", "given"),
    [("delete", {"children": ["b"]}), ("update", {"set": {"n": "1"}, "undo_days": 0})],
)
def test_a_condition_on_another_table_is_tested_after_the_wait_for_a_lock(shop, action, given):
    shop.sql(TWO_TABLES)
    run = selected(action, where="NOT EXISTS (SELECT FROM b WHERE b.a = a.id)", **given)
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    with shop.connect() as application:
        application.execute("SELECT FROM a WHERE id = 2 FOR UPDATE; INSERT INTO b VALUES (2)")
        commit = threading.Thread(
            target=lambda: eventually(lambda: shop.sql(waiting)) and application.commit()
        )
        commit.start()
        run = work(run)
        commit.join()
    assert (set(listed(run)), shop.sql("SELECT id, n FROM a JOIN b ON a = id")) == ({"2"}, [(2, 0)])


@pytest.mark.parametrize(
    ("partitioning", "own", "other", "left"),
    [("LIST", "IN (1)", "IN (2)", [(2, 1)]), ("RANGE", "FROM (1) TO (2)", "FROM (2) TO (3)", [])],
)
def test_a_foreign_key_of_one_partition_holds_for_the_others_unless_they_differ(
    shop, partitioning, own, other, left
):
    shop.sql(
        f"""CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY);
            CREATE TABLE b (kind int, target int) PARTITION BY {partitioning} (kind);
            CREATE TABLE b1 PARTITION OF b (FOREIGN KEY (target) REFERENCES a) FOR VALUES {own};
            CREATE TABLE b2 PARTITION OF b FOR VALUES {other};
            INSERT INTO a VALUES (1); INSERT INTO c VALUES (1);
            INSERT INTO b VALUES (1, 1), (2, 1)"""
    )
    run = job("delete", children=["b"])
    assert shop.sql("TABLE b") == left
    undo(run)
    shop.sql("ALTER TABLE b2 ADD FOREIGN KEY (target) REFERENCES c")
    job("delete", children=["b"])
    assert shop.sql("TABLE b") == [(2, 1)]


@pytest.mark.parametrize(
    ("parent", "child", "spelling"),
    [("archive.citext", "archive.citext", "X"), ("char(4)", "text", "x  ")],
)
def test_children_are_found_by_the_foreign_keys_own_equality(shop, parent, child, spelling):
    shop.sql(
        f"""CREATE SCHEMA archive; CREATE EXTENSION citext SCHEMA archive;
            CREATE TABLE a (id {parent} PRIMARY KEY); INSERT INTO a VALUES ('x');
            CREATE TABLE b (a {child} REFERENCES a ON DELETE CASCADE);
            INSERT INTO b VALUES ('x'), ('{spelling}')"""
    )
    before = contents(shop, "ab")
    job("archive", children=["b"])
    assert contents(shop, "ab", "archive") == before


def test_a_key_that_is_a_domain_over_an_enum(shop):
    shop.sql(
        """CREATE TYPE size AS ENUM ('s', 'm'); CREATE DOMAIN fit AS size;
           CREATE TABLE a (id fit PRIMARY KEY, n int); INSERT INTO a VALUES ('s'), ('m')"""
    )
    assert undo(job("delete")).counters()["restored"] == 2
    assert undo(job("update", set={"n": "1"})).counters()["restored"] == 2


@pytest.mark.parametrize("undo_days", [0, 1])
@pytest.mark.parametrize("action", ["update", "delete"])
def test_a_key_that_is_spelled_anew_is_the_same_key(shop, action, undo_days):
    shop.sql(
        """CREATE EXTENSION citext; CREATE TABLE a (id citext PRIMARY KEY, n int);
           CREATE TABLE b (a citext REFERENCES a); INSERT INTO a VALUES ('Al'), ('Bob'), ('Cy')"""
    )
    own = {"set": {"n": "1"}} if action == "update" else {"children": ["b"]}
    run = selected(action, undo_days=undo_days, **own)
    shop.sql("UPDATE a SET id = 'bob' WHERE id = 'Bob'; DELETE FROM a WHERE id = 'Cy'")
    before, run = contents(shop, "a"), work(run)
    assert (run.counters()["rows_affected"], set(listed(run))) == (2, {"Cy"})
    assert not undo_days or (undo(run).done, contents(shop, "a")) == (2, before)


@pytest.mark.parametrize(
    "table",
    [
        "CREATE TABLE a (n int, id int GENERATED ALWAYS AS (n) STORED PRIMARY KEY)",
        "CREATE TABLE a (n int, id serial PRIMARY KEY); "
        + trigger("UPDATE ON a", "NEW.id = -OLD.id; RETURN NEW"),
    ],
)
def test_a_key_that_the_update_changes_indirectly_stops_it(shop, table):
    shop.sql(f"{table}; INSERT INTO a (n) VALUES (1), (2)")
    assert "changes its key" in job("update", set={"n": "n + 10"}, undo_days=0).error
    assert shop.sql("SELECT max(n) FROM a") == [(2,)]


def test_a_jobs_own_key_that_comes_to_repeat_stops_it(shop):
    shop.sql("CREATE TABLE a AS SELECT generate_series(1, 2) AS id, 5 AS n")
    run = selected("update", key=["id"], set={"n": "0"})
    shop.sql("UPDATE a SET id = 1")
    assert "no longer tells the rows apart" in work(run).error


@pytest.mark.parametrize(
    "keeper",
    [
        trigger("UPDATE OR DELETE ON a", "RETURN CASE WHEN OLD.id > 1 THEN coalesce(NEW, OLD) END"),
        """ALTER TABLE a ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY sees ON a FOR SELECT USING (true);
           CREATE POLICY updates ON a FOR UPDATE USING (id > 1);
           CREATE POLICY deletes ON a FOR DELETE USING (id > 1)""",
    ],
)
def test_a_row_that_a_trigger_or_policy_keeps_is_listed_for_that(shop, keeper):
    shop.sql(f"{TWO_TABLES}; DROP TABLE b; {keeper}")
    update = job("update", set={"n": "1"})
    assert update.counters() == {"rows_affected": 3, "passed_over": 1}
    assert notes(undo(update)) == []
    delete = job("delete")
    assert (delete.state, delete.counters()) == ("partial", {"rows_affected": 3})
    assert all("trigger or a policy" in listed(run)["1"] for run in (update, delete))


def test_a_child_that_a_trigger_keeps_keeps_its_parent(shop):
    shop.sql(TWO_TABLES.replace("REFERENCES a", "REFERENCES a ON DELETE CASCADE"))
    shop.sql("INSERT INTO b VALUES (3)")
    shop.sql(trigger("DELETE ON b", "RETURN NULL"))
    assert (set(listed(job("archive", children=["b"]))), shop.sql("SELECT id FROM a")) == (
        {"3"},
        [(3,)],
    )


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"set": {"n": "(SELECT max(n) FROM seen)"}}, "reads n from other rows"),
        ({"set": {"n": "top()"}}, "reads n from other rows"),
        (
            {
                "children": ["b"],
                "where": "id IN (SELECT a FROM b WHERE a IN (SELECT max(a) FROM b))",
            },
            "rows of b with each other",
        ),
    ],
)
def test_what_reads_other_rows_indirectly_is_refused(shop, given, cause):
    shop.sql(
        f"""{TWO_TABLES}; CREATE VIEW seen AS TABLE a;
            CREATE FUNCTION top() RETURNS int LANGUAGE sql AS 'SELECT max(n) FROM a'"""
    )
    assert cause in job("update" if "set" in given else "delete", **given).error


def test_a_condition_may_sum_a_rows_own_children(shop):
    shop.sql(f"{TWO_TABLES}; INSERT INTO b VALUES (3)")
    assert (
        job("delete", children=["b"], where="(SELECT count(*) FROM b WHERE b.a = a.id) = 1").done
        == 1
    )


def test_a_cascade_that_is_added_during_an_update_stops_it(shop):
    shop.sql("CREATE TABLE a (id int PRIMARY KEY, n int UNIQUE); INSERT INTO a VALUES (1, 1)")
    run = selected("update", set={"n": "2"})
    shop.sql("CREATE TABLE b (n int REFERENCES a (n) ON UPDATE SET NULL)")
    assert "would cascade into b" in work(run).error


@pytest.mark.parametrize("action", ["update", "archive"])
def test_undo_does_not_call_restored_what_a_trigger_alters(shop, action):
    shop.sql(f"{TWO_TABLES}; DROP TABLE b")
    before = contents(shop, "a")
    run = job(action, **({"set": {"n": "7"}} if action == "update" else {}))
    shop.sql(
        trigger(
            "INSERT OR UPDATE ON a", "NEW.n = CASE NEW.id WHEN 2 THEN 9 ELSE NEW.n END; RETURN NEW"
        )
    )
    undone = undo(run)
    assert "Disable it, and retry" in listed(undone)["2"] and undone.counters()["restored"] == 3
    shop.sql("ALTER TABLE a DISABLE TRIGGER meddle")
    control.retry(undone.pk)
    assert (work(undone).state, contents(shop, "a")) == ("succeeded", before)


def test_a_tree_comes_back_but_not_under_a_stranger(shop):
    shop.sql(
        """CREATE TABLE a (id int PRIMARY KEY, up int REFERENCES a, name text UNIQUE);
           INSERT INTO a SELECT n, nullif(n - 1, 0), n FROM generate_series(1, 12) AS n;
           INSERT INTO a VALUES (20, NULL, 'x'), (30, NULL, 'y'), (31, 30, 'z')"""
    )
    run = job("delete", children=["a"])
    shop.sql("INSERT INTO a VALUES (99, NULL, 'x'), (30, NULL, 'a stranger')")
    undone = undo(run)
    assert (undone.counters(), set(listed(undone))) == (
        {"restored": 12, "changed_since": 3},
        {"20", "30", "31"},
    )


def test_copies_leave_an_archive_that_has_foreign_keys(shop, vault, monkeypatch):
    shop.sql(f"{TWO_TABLES}; INSERT INTO b SELECT id FROM a")
    vault.sql(ARCHIVE)
    before, dump, faults = contents(shop, "ab"), chunk_receipts._dump, [1, 2, 3]

    def lose_the_source(*arguments):
        if faults:
            faults.pop()
            shop.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state ~ 'idle in'"
            )
        return dump(*arguments)

    monkeypatch.setattr(chunk_receipts, "_dump", lose_the_source)
    run = selected("archive", children=["b"], to_source="vault")
    for _ in range(4):
        run = go_on(run)
    assert (run.state, faults, contents(vault, "ab", "archive")) == ("succeeded", [], before)
    assert (undo(run).done, contents(shop, "ab")) == (4, before)


@pytest.mark.parametrize(
    "keeper",
    [
        "REVOKE DELETE ON archive.b FROM shop",
        trigger("DELETE ON archive.b", "RETURN NULL").replace("meddle(", "archive.meddle("),
    ],
)
def test_an_archive_from_which_no_copy_could_be_withdrawn_is_refused(shop, vault, keeper):
    shop.sql(TWO_TABLES)
    vault.sql(f"{ARCHIVE}; {keeper}")
    assert (
        "able to leave archive.b"
        in job("archive", children=["b"], to_source="vault", undo_days=0).error
    )


def test_an_undo_that_a_restore_has_forgotten_still_keeps_the_run_from_going_on(shop):
    shop.sql(f"{TWO_TABLES}; ALTER TABLE a ADD CONSTRAINT last CHECK (id < 4 OR n = 0)")
    run = job("update", set={"n": "1"})
    with restored_afterwards():
        undo(run)
    shop.sql("ALTER TABLE a DROP CONSTRAINT last")
    control.retry(run.pk)
    assert "has been undone" in work(run).error


def test_a_chain_asks_before_it_builds_on_an_undone_process(transactional_db, shop):
    shop.sql(TWO_TABLES)
    given = '{ source = "shop", table = "a", action = "update", undo_days = 1, set = { %s = "1" } }'
    apply(
        f"""jobs = [{{ name = "one", component = "table", parameters = {given % "n"} }},
                {{ name = "two", component = "table", parameters = {given % "missing"} }}]
            [[chains]]
            name = "both"
            processes = [{{ job = "one" }}, {{ job = "two", on_success = ["one"] }}]"""
    )
    chain_run = chains.start(Chain.objects.get())
    undo(work(Run.objects.last()))
    with pytest.raises(Unconfirmed, match="has undone the process “one”"):
        chains.restart(chain_run.pk)


def test_a_partial_index_on_the_rows_that_refer_is_an_index(shop):
    shop.sql(f"{TWO_TABLES} WHERE a IS NOT NULL")
    assert notes(job("delete", children=["b"])) == []


def test_a_date_without_quotes_is_no_subtraction(shop):
    with pytest.raises(Refusal, match="as a subtraction"):
        apply(
            """[[jobs]]
               name = "a"
               component = "table"
               [jobs.parameters]
               source = "shop"
               table = "a"
               action = "update"
               set = { n = 2020-01-02 }"""
        )


def test_a_repeated_parameter_adds_a_column(shop):
    given = ["source=shop", "table=a", "action=update", "set=n: 1", "set=m: 2"]
    run = command(
        "distribute_data",
        "--component",
        "table",
        "--no-wait",
        *(f"--param={each}" for each in given),
    )
    assert Run.objects.get(pk=run["id"]).frozen["set"] == {"n": "1", "m": "2"}
