"""Deleting and archiving, with children."""

import threading

import pytest

from splitter.engine.runs import control
from splitter.engine.runs.summary import notes
from tests.splitter.statement.table.support import (
    EMPTY,
    FAMILY,
    add_orders,
    archived,
    contents,
    listed,
    run_job,
    start,
    together,
    undo,
)
from tests.support.cluster import eventually
from tests.support.work import add_server, chunk_by_chunk, work

ARCHIVES = ["archive", "archive elsewhere"]
COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = '{}'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


@pytest.fixture(autouse=True)
def orders(shop, vault):
    add_orders(shop)


@pytest.fixture(params=ARCHIVES)
def job(request):
    return request.param


@pytest.fixture
def target(shop, vault, job):
    return vault if job == "archive elsewhere" else shop


@pytest.mark.parametrize("action", ["delete", *ARCHIVES])
def test_children_at_any_depth_go_with_their_parents(shop, vault, action):
    shop.sql("UPDATE orders SET status = 'open' WHERE id > 25")
    before, run = contents(shop), start(action)
    chunk_by_chunk(add_server("a"), 1)
    shop.sql("UPDATE orders SET status = 'open' WHERE id = 2")
    run, before = (
        work(run),
        {
            **before,
            "orders": sorted(
                row.replace("done", "open") if row.startswith("(2,") else row
                for row in before["orders"]
            ),
        },
    )
    assert run.counters() == {"rows_affected": 24, "line": 48, "remark": 22, "no_longer_matched": 1}
    assert [len(rows) for rows in contents(shop).values()] == [6, 12, 8]
    if action != "delete":
        assert together(contents(shop), archived(shop, vault)) == before
    assert undo(run).counters() == {"restored": 24, "changed_since": 0}
    assert (contents(shop), archived(shop, vault)) == (before, EMPTY)


@pytest.mark.parametrize(
    ("rule", "consequence"),
    [
        ("CASCADE", "lose rows by a cascade"),
        ("SET NULL", "have references set to NULL"),
        ("RESTRICT", "block it"),
    ],
)
def test_a_table_that_is_not_listed_is_named(shop, rule, consequence):
    shop.sql(f"CREATE TABLE gift (order_id bigint REFERENCES orders ON DELETE {rule})")
    before, run = contents(shop), run_job("delete", children=[])
    assert f"gift would {consequence}" in run.error
    assert "add to children: gift, line, remark." in run.error
    assert (run.total, contents(shop)) == (0, before)


def test_a_table_that_is_no_child_is_refused(shop):
    run = run_job("delete", children=["line", "remark", "customer"])
    assert "customer is among the children, but none of its foreign keys" in run.error


def test_a_child_whose_rows_are_hidden_is_refused(shop):
    shop.sql("ALTER TABLE remark ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "hides rows of remark" in run_job("archive").error


def test_a_child_without_an_index_is_warned_of(shop):
    shop.sql("DROP INDEX remark_order_id_idx")
    (warning,) = notes(run_job("delete"))
    assert warning.startswith("remark has no index on order_id, number")


def test_a_child_that_appears_during_the_run_stops_it(shop):
    run = start("delete")
    chunk_by_chunk(add_server("a"), 2)
    shop.sql("CREATE TABLE gift (order_id bigint REFERENCES orders ON DELETE CASCADE)")
    shop.sql("INSERT INTO gift VALUES (25)")
    assert "gift would lose rows" in work(run).error
    assert shop.sql("TABLE gift") == [(25,)]


def test_a_child_that_is_added_while_the_chunk_waits_is_archived_too(shop, vault, job):
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    with shop.connect() as application:
        application.execute("INSERT INTO line VALUES (3, 3); INSERT INTO remark VALUES (3, 3, 'x')")
        commit = threading.Thread(
            target=lambda: eventually(lambda: shop.sql(waiting)) and application.commit()
        )
        commit.start()
        run_job(job)
        commit.join()
    assert [len(rows) for rows in archived(shop, vault).values()] == [30, 61, 31]


def test_tables_that_refer_to_themselves_and_to_two_parents(shop, vault, job):
    shop.sql(
        """ALTER TABLE orders ADD replaces bigint REFERENCES orders;
           UPDATE orders SET status = 'open' WHERE id > 26;
           UPDATE orders SET replaces = CASE id WHEN 27 THEN 1 WHEN 28 THEN 27 WHEN 2 THEN 20 END;
           CREATE TABLE swap (one bigint REFERENCES orders, other bigint REFERENCES orders);
           INSERT INTO swap VALUES (1, 25), (25, 1), (3, 4), (29, 15), (29, 30)"""
    )
    tables = [*FAMILY, "swap"]
    before = contents(shop, tables)
    assert "orders would block it" in run_job(job, children=tables[1:]).error
    run = run_job(job, children=tables)
    assert shop.sql("SELECT id FROM orders ORDER BY 1") == [(29,), (30,)], run.error
    assert together(contents(shop, tables), archived(shop, vault, tables)) == before
    assert undo(run).counters()["changed_since"] == 0
    assert contents(shop, tables) == before


def test_a_row_that_cannot_go_keeps_its_children_and_has_no_copy(shop, vault, job):
    shop.sql(
        """CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               IF OLD.id = 4 THEN RAISE 'on hold'; ELSIF OLD.id = 16 THEN RETURN NULL; END IF;
               RETURN OLD; END $$;
           CREATE TRIGGER keep BEFORE DELETE ON orders FOR EACH ROW EXECUTE FUNCTION keep()"""
    )
    before, run = contents(shop), run_job(job)
    assert (run.state, set(listed(run))) == ("partial", {"4", "16"})
    assert [len(rows) for rows in contents(shop).values()] == [2, 4, 4]
    assert together(contents(shop), archived(shop, vault)) == before


@pytest.mark.parametrize(
    ("moment", "statement", "cause"),
    [
        ("BEFORE", "DELETE FROM remark WHERE order_id = 2", "changes or deletes a row that goes"),
        ("BEFORE", "UPDATE line SET amount = 0 WHERE order_id = 2", "changes or deletes a row"),
        ("BEFORE", "DELETE FROM remark WHERE order_id = 4", "deletes further rows of remark"),
        ("AFTER", "DELETE FROM orders WHERE id = 3", "deletes further rows of orders"),
    ],
)
def test_no_row_leaves_by_a_trigger_without_its_copy(shop, vault, moment, statement, cause):
    shop.sql(
        f"""CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                {statement}; RETURN OLD; END $$;
            CREATE TRIGGER tidy {moment} DELETE ON orders FOR EACH ROW WHEN (OLD.id = 2)
            EXECUTE FUNCTION tidy()"""
    )
    before, run = contents(shop), run_job("archive elsewhere", where="id <= 2")
    assert together(contents(shop), archived(shop, vault)) == before
    assert set(listed(run)) == {"2"} and cause in listed(run)["2"]


def test_a_copy_is_the_row_as_it_was_before_any_trigger(shop, vault, job):
    shop.sql(
        """CREATE FUNCTION recount() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               UPDATE orders SET version = 9 WHERE id = OLD.order_id; RETURN NULL; END $$;
           CREATE TRIGGER recount AFTER DELETE ON line FOR EACH ROW EXECUTE FUNCTION recount()"""
    )
    before = contents(shop)
    run_job(job)
    assert archived(shop, vault) == before


def test_the_archive_has_the_same_columns_in_the_same_order(shop, job, target):
    shop.sql(
        """ALTER TABLE orders DROP region, ADD code varchar(3)[], ADD price numeric(8, 2),
           ADD twice bigint GENERATED ALWAYS AS (id * 2) STORED"""
    )
    run_job(job)
    assert target.sql(COLUMNS.format("archive.orders")) == shop.sql(COLUMNS.format("orders"))
    assert target.sql("SELECT sum(twice) FROM archive.orders") == [(930,)]


def test_a_key_that_is_used_again_is_archived_beside_the_earlier_row(shop, job, target):
    run_job(job)
    shop.sql("INSERT INTO orders (id, version) VALUES (1, 7)")
    second = run_job(job)
    versions = "SELECT version FROM archive.orders WHERE id = 1 ORDER BY 1"
    assert target.sql(versions) == [(0,), (7,)]
    undo(second)
    assert (target.sql(versions), shop.sql("SELECT version FROM orders")) == ([(0,)], [(7,)])


def test_where_the_archives_key_is_unique_such_a_row_stays_live(shop, job, target):
    run_job(job)
    target.sql("ALTER TABLE archive.orders ADD PRIMARY KEY (id)")
    shop.sql(
        "INSERT INTO orders (id, version) VALUES (1, 7), (99, 7); INSERT INTO line VALUES (1, 9)"
    )
    assert set(listed(run_job(job))) == {"1"}
    assert target.sql("SELECT id FROM archive.orders WHERE version = 7") == [(99,)]
    assert target.sql("SELECT FROM archive.line WHERE number = 9") == []
    assert shop.sql("SELECT order_id FROM line") == [(1,)]


def test_a_column_that_the_archive_lacks_stops_the_run_until_it_is_added(shop, vault, job, target):
    run = start(job)
    chunk_by_chunk(add_server("a"), 2)
    shop.sql("ALTER TABLE line ADD tax int DEFAULT 19")
    run = work(run)
    assert (run.state, run.done) == ("partial", 10)
    target.sql(run.error.partition("retry: ")[2])
    control.retry(run.pk)
    assert work(run).state == "succeeded"
    assert target.sql("SELECT count(*), sum(tax) FROM archive.line") == [(60, 40 * 19)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE archive.line ALTER amount TYPE numeric(5, 1)", "might not be exact"),
        ("ALTER TABLE archive.line SET UNLOGGED", "unlogged"),
        ("CREATE RULE no AS ON INSERT TO archive.line DO INSTEAD NOTHING", "the rule no"),
    ],
)
def test_an_archive_that_could_alter_or_lose_a_copy_is_refused(shop, job, target, change, cause):
    run_job(job, where="false")
    target.sql(change)
    before = contents(shop)
    assert cause in run_job(job).error
    assert contents(shop) == before


@pytest.mark.parametrize("to_source", ["", "shop", "twin"])
def test_the_table_is_not_its_own_archive(shop, monkeypatch, to_source):
    monkeypatch.setenv("LOADSPLITTER_SOURCE_TWIN", shop.url)
    before = contents(shop)
    assert "that table itself" in run_job("archive", to_schema="public", to_source=to_source).error
    assert run_job("archive", to_source=to_source).state == "succeeded"
    assert contents(shop, schema="archive") == before


def test_no_archive_is_created_where_a_publication_would_take_it_in(shop):
    shop.sql("CREATE SCHEMA archive")
    shop.as_superuser("CREATE PUBLICATION copies FOR TABLES IN SCHEMA archive")
    try:
        run = run_job("archive")
    finally:
        shop.as_superuser("DROP PUBLICATION copies")
    assert "copies would take them in" in run.error
    assert shop.sql("SELECT to_regclass('archive.orders')") == [(None,)]


def test_an_archive_that_loses_commits_is_no_success(shop, vault):
    run = start("archive elsewhere")
    chunk_by_chunk(add_server("a"), 2)
    vault.sql("TRUNCATE loadsplitter_runs.journal, archive.orders, archive.line, archive.remark")
    assert "lost what it had committed for 10 rows" in work(run).error


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_an_undo_brings_back_the_rows_whose_copies_the_archive_has_lost(shop, vault, is_cancelled):
    before, run = contents(shop), start("archive elsewhere")
    chunk_by_chunk(server := add_server("a"), 2)
    vault.sql("TRUNCATE loadsplitter_runs.journal, archive.orders, archive.line, archive.remark")
    chunk_by_chunk(server, 1)
    if is_cancelled:
        control.cancel(run.pk)
    run = work(run)
    (report,) = [each for each in notes(run) if "committed for 10 rows" in each]
    assert f"undo of run {run.pk} brings them back" in report
    assert (undo(run).state, contents(shop)) == ("succeeded", before)
    assert not any(archived(shop, vault).values())


@pytest.mark.parametrize(
    ("definition", "type", "value"),
    [
        ("DOMAIN archive.price AS numeric(9,{})", "archive.price", "1.2345"),
        ("TYPE archive.price AS (amount numeric(9,{}))", "archive.price[]", "{(1.2345)}"),
    ],
)
def test_a_type_that_is_narrower_on_the_archives_source_is_refused(
    shop, vault, definition, type, value
):
    shop.sql(f"CREATE SCHEMA archive; CREATE {definition.format(4)}")
    shop.sql(f"ALTER TABLE orders ADD price {type} DEFAULT '{value}'")
    vault.sql(f"CREATE SCHEMA archive; CREATE {definition.format(2)}")
    before, run = contents(shop), run_job("archive elsewhere")
    assert together(contents(shop), archived(shop, vault)) == before
    assert "of numeric(9,2) for archive.orders" in run.error
    vault.sql(f"DROP TYPE archive.price; CREATE {definition.format(4)}")
    control.retry(run.pk)
    assert (work(run).state, archived(shop, vault)) == ("succeeded", before)
