"""A row that has stopped matching by the time of its chunk is left alone."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import psycopg
import pytest

from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.request import Request
from splitter.engine.runs.summary import notes
from splitter.engine.start import distribute_data
from splitter.sources.sql import text
from splitter.sources.sql.changes import changes_of
from splitter.sources.sql.obstacles import require_askable
from splitter.sources.sql.question import Question
from splitter.statement.authoring import OnSource
from tests.splitter.sources.support import ADD_ONE, start
from tests.support.cluster import eventually
from tests.support.work import add_server, assert_invariants, exported, work, work_once

CARTS = """
    CREATE TABLE cart (id int PRIMARY KEY, status text NOT NULL DEFAULT 'abandoned');
    CREATE TABLE line (cart_id int REFERENCES cart ON DELETE CASCADE, is_wish boolean);
    INSERT INTO cart SELECT generate_series(1, 120);
    INSERT INTO line SELECT id, true FROM cart;
    CREATE VIEW abandoned AS SELECT id FROM cart WHERE status = 'abandoned';
    CREATE FUNCTION find() RETURNS SETOF int LANGUAGE sql AS 'TABLE abandoned';
    CREATE PROCEDURE purge(ids int[]) LANGUAGE sql AS 'DELETE FROM cart WHERE id = ANY(ids)'
"""
ABANDONED = "SELECT id FROM cart WHERE status = 'abandoned'"
PURGE = "DELETE FROM cart WHERE id = ANY(:ids)"
SUBTREE = """
    WITH RECURSIVE sub AS (
        SELECT id FROM item WHERE value = 1
        UNION ALL SELECT item.id FROM item JOIN sub ON parent = sub.id)
    SELECT id FROM sub
"""
DUPLICATES = (
    "SELECT a.id FROM item a WHERE EXISTS (SELECT FROM item b WHERE b.v = a.v AND b.id {} a.id)"
)
SHAPES = [
    (ABANDONED, PURGE),
    (ABANDONED, "CALL purge(:ids)"),
    (f"{ABANDONED} ORDER BY random() LIMIT 500 -- all", PURGE),
    (f"(({ABANDONED} ORDER BY id FETCH FIRST 500 ROWS ONLY))", PURGE),
    (ABANDONED.replace("cart", "cart TABLESAMPLE bernoulli (100) REPEATABLE (1)"), PURGE),
    ("SELECT id FROM abandoned", PURGE),
    ("TABLE abandoned", "CALL purge(:ids)"),
    ("SELECT find()", "DELETE FROM cart WHERE id IN (SELECT unnest(:ids))"),
    (f"{ABANDONED} AND id < 60 UNION {ABANDONED} AND id >= 60", PURGE),
    (f"WITH old AS MATERIALIZED ({ABANDONED}) SELECT id + 0 FROM old", PURGE),
    ("SELECT cart_id FROM line JOIN cart ON id = cart_id WHERE status = 'abandoned'", PURGE),
    (
        "SELECT cart_id FROM line, cart WHERE (id, status) = (cart_id, 'abandoned')",
        "CALL purge(:ids)",
    ),
    (
        """SELECT "c".id FROM public."cart" AS "c" LEFT JOIN line ON cart_id = c.id
           GROUP BY c.id HAVING count(line) < 5 AND c.status = 'abandoned'""",
        'DELETE FROM ONLY public.cart AS "c" WHERE c.id = ANY (:ids)',
    ),
]


@pytest.fixture
def server(shop):
    shop.sql(CARTS)
    yield add_server("a")
    assert_invariants()


def staged(server, **given):
    run = start(**{"select": ABANDONED, "statement": PURGE, **given})
    work_once(server)
    return run


def left(shop):
    return [pk for (pk,) in shop.sql("SELECT id FROM cart ORDER BY id")]


def commit_once_waited_for(shop, application):
    eventually(lambda: shop.sql("SELECT FROM pg_locks WHERE NOT granted"))
    application.commit()


@pytest.mark.parametrize(("select", "statement"), SHAPES)
def test_carts_paid_before_their_chunk_or_during_it_are_kept(shop, server, select, statement):
    run = staged(server, select=select, statement=statement)
    shop.sql("UPDATE cart SET status = 'paid' WHERE id IN (3, 110)")
    with shop.connect() as application, ThreadPoolExecutor() as pool:
        application.execute("UPDATE cart SET status = 'paid' WHERE id = 60")
        committed = pool.submit(commit_once_waited_for, shop, application)
        run = work(run)
        committed.result()
    assert (run.state, run.done, run.failed, left(shop)) == ("succeeded", 120, 0, [3, 60, 110])
    assert run.counters()["no_longer_matched"] == 3
    listed = exported("failures", run)
    assert [each["id"] for each in listed] == ["3", "60", "110"]
    assert "no longer matched" in listed[0]["error"]


def test_a_child_that_is_being_added_saves_its_parent(shop, server):
    empty = (
        "SELECT id FROM cart WHERE NOT EXISTS (SELECT FROM line WHERE cart_id = id AND NOT is_wish)"
    )
    run = staged(server, select=empty)
    with shop.connect() as application, ThreadPoolExecutor() as pool:
        application.execute("INSERT INTO line VALUES (7, false)")
        pool.submit(commit_once_waited_for, shop, application)
        work(run)
    assert left(shop) == [7]


def test_a_login_that_may_delete_but_not_lock_keeps_the_promise_too(shop, server, monkeypatch):
    shop.as_superuser(
        """CREATE ROLE purger LOGIN; GRANT CONNECT, CREATE ON DATABASE shop TO purger;
           GRANT USAGE ON SCHEMA public TO purger; GRANT SELECT, DELETE ON cart TO purger"""
    )
    monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", shop.url_of("purger"))
    run = staged(server)
    with shop.connect() as application, ThreadPoolExecutor() as pool:
        application.execute("UPDATE cart SET status = 'paid' WHERE id = 60")
        pool.submit(commit_once_waited_for, shop, application)
        assert work(run).state == "succeeded"
    assert left(shop) == [60]


def test_without_recheck_every_selected_row_is_changed(shop, server):
    run = staged(server, recheck=False)
    shop.sql("UPDATE cart SET status = 'paid'")
    assert (work(run).counters(), left(shop)) == ({"rows_affected": 120}, [])


def test_a_selection_without_a_condition_is_not_asked_again(shop, server):
    run = staged(server, select="SELECT id FROM cart ORDER BY id LIMIT 100")
    shop.sql("DELETE FROM cart WHERE id <= 60")
    run = work(run)
    assert run.counters() == {"rows_affected": 40}
    assert "far fewer rows than keys were done: 40 for 100" in notes(run)[0]


def test_a_chunk_in_which_nothing_matches_and_bad_rows_beside_unmatched_ones(shop):
    shop.add_items(150, "text", "'key ' || lpad(n::text, 3, '0')")
    run = start(select="SELECT id FROM item WHERE price > 0")
    work_once(add_server("a"))
    shop.sql("UPDATE item SET price = 0 WHERE id <= 'key 052'")
    shop.sql("UPDATE item SET ceiling = 0 WHERE id IN ('key 051', 'key 053')")
    run = work(run)
    assert (run.done, run.failed, shop.values()) == (149, 1, {0: 53, 1: 97})
    assert run.counters() == {"no_longer_matched": 52, "rows_affected": 97}
    assert notes(run) == []
    shop.sql("UPDATE item SET ceiling = 9")
    assert work(start({"take_over": run.pk})).total == 53
    assert shop.values() == {1: 150}
    assert_invariants()


@pytest.mark.parametrize(
    ("select", "reason"),
    [
        ("SELECT id FROM item WHERE random() < 0.1", "random()"),
        ("SELECT id FROM item WHERE id IN (SELECT id FROM other ORDER BY random())", "random()"),
        ("SELECT id FROM item ORDER BY id LIMIT 5 OFFSET 10", "OFFSET"),
        ("(SELECT id FROM item OFFSET 10)", "OFFSET"),
        ("SELECT DISTINCT ON (price) id FROM item ORDER BY price, id", "DISTINCT ON"),
        ("SELECT id FROM (SELECT DISTINCT ON (price) id FROM item) AS one", "DISTINCT ON"),
        (
            "SELECT id FROM (SELECT id, rank() OVER (ORDER BY price) FROM item) r WHERE rank > 1",
            "window",
        ),
        ("SELECT id FROM item WHERE price > (SELECT avg(price) FROM public.item)", "avg()"),
        ("SELECT id FROM item WHERE price > (SELECT 2 * (AVG(price)) FROM ONLY item)", "avg()"),
        (
            "WITH a AS (TABLE item), b (p) AS (SELECT avg(price) FROM a) SELECT id FROM a, b",
            "avg()",
        ),
        ("SELECT min(id) FROM item GROUP BY price", "min()"),
        ("SELECT id FROM item WHERE id IN (SELECT id FROM item WHERE value = 0 LIMIT 9)", "LIMIT"),
        ("SELECT id FROM (SELECT id FROM item TABLESAMPLE system (5)) AS few", "TABLESAMPLE"),
        ("SELECT id FROM item WHERE value = (SELECT value FROM item WHERE id = 1)", "other rows"),
        ("SELECT c.id FROM item c JOIN item p ON p.id = c.parent WHERE p.value = 0", "other rows"),
        (SUBTREE, "other rows"),
        ("SELECT id FROM item WHERE id NOT IN (SELECT id FROM item WHERE value = 0)", ""),
        ("WITH item AS (SELECT * FROM item WHERE value = 0) SELECT id FROM item", ""),
        ("SELECT id FROM (SELECT id, count(*) FROM item, other GROUP BY 1) x WHERE count < 5", ""),
        ("SELECT id FROM item WHERE price > (SELECT avg(price) FROM other)", ""),
        ("SELECT id FROM item JOIN (SELECT DISTINCT ON (id) id FROM other) AS last USING (id)", ""),
        ("SELECT id FROM item WHERE (SELECT at FROM other WHERE id = item.id LIMIT 1) < now()", ""),
        ("SELECT id FROM item WHERE note = 'random() OFFSET' /* OVER */ AND item.offset = 1", ""),
        ("SELECT id FROM item WHERE a IS DISTINCT FROM b ORDER BY rank() OVER (ORDER BY a)", ""),
        ("SELECT id FROM item WHERE extract(year FROM at) < (SELECT max(year) FROM other)", ""),
    ],
)
@pytest.mark.parametrize("statement", [ADD_ONE, "CALL change(:ids)"])
def test_which_selections_can_be_asked_again(select, reason, statement):
    question = Question(text.selection(select), changes_of(text.statement(statement)))
    if not reason:
        require_askable(question)
        return
    with pytest.raises(Refusal, match="turn recheck off") as refusal:
        require_askable(question)
    assert reason in str(refusal.value)


@pytest.mark.parametrize(
    ("select", "statement", "is_refused"),
    [
        (SUBTREE, "DELETE FROM item WHERE id = ANY(:ids)", True),
        (SUBTREE, "UPDATE item SET (a, b) = (1, 2), c = 3 WHERE id = ANY(:ids)", False),
        (SUBTREE, "UPDATE item SET a = 1, (b, parent) = (1, 2) WHERE id = ANY(:ids)", True),
        ("SELECT parent FROM item WHERE value = 0", ADD_ONE, True),
        (DUPLICATES.format("<"), "DELETE FROM item WHERE id = ANY(:ids)", False),
        (DUPLICATES.format("<>"), "DELETE FROM item WHERE id = ANY(:ids)", True),
    ],
)
def test_other_rows_matter_only_if_the_job_can_change_the_answer(select, statement, is_refused):
    question = Question(text.selection(select), changes_of(text.statement(statement)))
    with pytest.raises(Refusal, match="other rows") if is_refused else nullcontext():
        require_askable(question)


@pytest.mark.parametrize(
    "select",
    [
        ABANDONED,
        "TABLE abandoned",
        "SELECT id::bigint FROM cart WHERE status = 'abandoned' AND id > (SELECT 0)",
        f"{ABANDONED} AND id < 60 UNION {ABANDONED} AND id >= 60",
        "SELECT id FROM parted WHERE status = 'abandoned' UNION SELECT 0",
    ],
)
def test_a_cart_being_paid_keeps_its_lines(shop, server, select):
    shop.sql(
        """CREATE TABLE parted (LIKE cart) PARTITION BY RANGE (id);
           CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (55);
           CREATE TABLE high PARTITION OF parted DEFAULT; INSERT INTO parted TABLE cart"""
    )
    run = staged(server, select=select, statement="DELETE FROM line WHERE cart_id = ANY(:ids)")
    with shop.connect() as application, ThreadPoolExecutor() as pool:
        for table in ("cart", "parted"):
            application.execute(f"UPDATE {table} SET status = 'paid' WHERE id = 60")
        pool.submit(commit_once_waited_for, shop, application)
        assert work(run).state == "succeeded"
    assert shop.sql("SELECT cart_id FROM line") == [(60,)]


def test_a_view_over_a_schema_that_the_login_may_not_use(shop):
    shop.as_superuser(
        """DROP SCHEMA IF EXISTS private CASCADE; CREATE SCHEMA private;
           CREATE TABLE private.item AS SELECT generate_series(1, 60) AS id, 0 AS value;
           CREATE VIEW item AS TABLE private.item; GRANT ALL ON item TO shop"""
    )
    assert (work(start()).error, shop.values()) == ("", {1: 60})


def test_what_cannot_be_asked_again_is_refused_also_behind_a_view_or_a_function(shop):
    shop.add_items(10)
    dear = "SELECT id FROM item WHERE price >= (SELECT avg(price) FROM item)"
    shop.sql(f"CREATE VIEW dear AS {dear}")
    with pytest.raises(Refusal, match=r"avg\(\) depends on other rows of item"):
        start(select=dear)
    assert "avg() depends on" in work(start(select="SELECT id FROM dear")).error
    shop.sql("CREATE FUNCTION mean() RETURNS numeric RETURN (SELECT avg(price) FROM item)")
    assert (
        "mean() depends on" in work(start(select="SELECT id FROM item WHERE price >= mean()")).error
    )
    assert shop.values() == {0: 10}
    assert (work(start(select=dear, recheck=False)).state, shop.values()) == ("succeeded", {1: 10})


def test_deep_nesting_is_refused(shop):
    with pytest.raises(Refusal, match="nested deeper"):
        start(select=f"SELECT {'(' * 5000}1{')' * 5000}")


@pytest.mark.parametrize("asks_again", [True, False])
def test_a_python_component_on_a_source(shop, server, monkeypatch, asks_again):
    class Purge(OnSource):
        name, source, recheck = "purge", "shop", asks_again

        def select(self, parameters):
            return ABANDONED

        def work(self, rows):
            if 1 in rows.ids and asks_again:
                with pytest.raises(psycopg.errors.LockNotAvailable):
                    shop.sql("SELECT FROM cart WHERE id = 1 FOR KEY SHARE NOWAIT")
            rows.connection.execute("DELETE FROM cart WHERE id = ANY(%s)", [rows.ids])

    monkeypatch.setitem(component.registry, "purge", Purge())
    server.offers += ["component purge"]
    server.save()
    run = distribute_data(Request("purge"))
    work_once(server)
    shop.sql("UPDATE cart SET status = 'paid' WHERE id = 9")
    assert (work(run).state, left(shop)) == ("succeeded", [9] if asks_again else [])
