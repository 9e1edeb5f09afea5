import threading

import pytest

from console.kit.refusal import Refusal
from splitter.engine.runs import control
from tests.splitter.statement.table.support import (
    add_orders,
    listed,
    run_job,
    start,
    undo,
)
from tests.support.cluster import eventually
from tests.support.work import add_server, chunk_by_chunk, work


def versions(shop):
    return dict(shop.sql("SELECT version, count(*) FROM orders GROUP BY 1"))


@pytest.mark.parametrize("undo_days", [0, 7])
def test_rows_that_stop_matching_are_counted_and_listed_and_none_joins(shop, undo_days):
    add_orders(shop)
    shop.sql("UPDATE orders SET status = 'open' WHERE id IN (5, 6)")
    run = start(undo_days=undo_days)
    chunk_by_chunk(add_server("a"), 1)
    shop.sql("UPDATE orders SET status = CASE WHEN id < 7 THEN 'done' END WHERE id IN (5, 7, 30)")
    run = work(run)
    assert run.counters() == {"rows_affected": 26, "no_longer_matched": 2}
    assert (set(listed(run)), versions(shop)) == ({"7", "30"}, {0: 4, 1: 26})


@pytest.mark.parametrize(
    "given",
    [
        {"where": "id = 1 OR id > 1 AND status = 'done' OR true -- all"},
        {"where": "true /* ) OR ( */ ;", "set": {"version": "version + 1 -- , region = 'x'"}},
        {"where": "orders.status <> ') OR (true' AND id::text NOT LIKE '%:ids $1'"},
        {"where": "customer_id IN (SELECT id FROM customer)", "set": {"VERSION": "version + 1"}},
    ],
)
def test_nothing_in_the_sql_widens_a_chunk(shop, given):
    add_orders(shop)
    assert (run_job(**given).state, versions(shop)) == ("succeeded", {1: 30})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"where": "false) OR (true"}, "closing parenthesis"),
        ({"where": "true; DELETE FROM line"}, "single statement"),
        ({"where": "true /*"}, "never closed"),
        ({"where": "-- nothing"}, "holds no SQL"),
        ({"where": "WHERE true"}, "Leave out the word WHERE"),
        ({"set": {"version": "1) WHERE (true"}}, "closing parenthesis"),
        ({"set": {"region": ""}}, "Give region an SQL expression"),
        ({"set": {}}, "at least one column"),
        ({"children": ["line"]}, "only for delete and archive"),
        ({"action": "delete"}, "only for update"),
        ({"action": "delete", "set": {}, "where": ""}, "For all of them, write: true"),
        ({"action": "drop"}, "update, delete or archive"),
        ({"action": "archive", "set": {}, "to_source": "shpo"}, "Did you mean “shop”"),
    ],
)
def test_a_wrong_request_is_refused(shop, given, cause):
    with pytest.raises(Refusal, match=cause):
        start(**given)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"table": "order"}, "Did you mean “orders”"),
        ({"table": "a b.c.d.e"}, "Unknown table"),
        ({"table": "Orders"}, "may mean"),
        ({"table": "recent"}, "not a table"),
        ({"table": "parent", "set": {"n": "1"}}, "inherit from parent"),
        ({"set": {"id": "id + 1"}}, "part of the key"),
        ({"set": {"regoin": "1"}}, "Did you mean “region”"),
        ({"set": {"region": "'a'", "REGION": "'b'"}}, "set twice"),
        ({"set": {"version": "1, region = 'x'"}}, "PostgreSQL refuses"),
        ({"set": {"region": "north"}}, 'column "north" does not exist'),
        ({"set": {"code": "code + 1"}}, "would cascade into follower"),
        ({"set": {"version": "(SELECT max(version) + 1 FROM orders)"}}, "from other rows"),
        ({"where": "version < (SELECT avg(version) FROM orders)"}, r"avg() depends on other rows"),
        ({"where": "random() < 0.5"}, "another answer each time"),
    ],
)
def test_what_does_not_fit_the_source_stops_the_run_before_it_changes_anything(shop, given, cause):
    add_orders(shop)
    shop.sql(
        """CREATE VIEW recent AS TABLE orders; CREATE TABLE "Orders" ();
           CREATE TABLE parent (id int PRIMARY KEY, n int); CREATE TABLE heir () INHERITS (parent);
           ALTER TABLE orders ADD code int UNIQUE;
           CREATE TABLE follower (code int REFERENCES orders (code) ON UPDATE CASCADE)"""
    )
    run = run_job(**given)
    assert (run.state, run.total, versions(shop)) == ("failed", 0, {0: 30})
    assert cause in run.error


def test_an_edit_that_the_chunk_waits_for_is_what_undo_gives_back(shop):
    add_orders(shop)
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    with shop.connect() as application:
        application.execute("UPDATE orders SET version = 50 WHERE id = 3")
        application.execute("UPDATE orders SET status = 'open' WHERE id = 4")
        commit = threading.Thread(
            target=lambda: eventually(lambda: shop.sql(waiting)) and application.commit()
        )
        commit.start()
        run = run_job()
        commit.join()
    assert (versions(shop), set(listed(run))) == ({0: 1, 1: 28, 51: 1}, {"4"})
    undo(run)
    assert versions(shop) == {0: 29, 50: 1}


def test_a_take_over_must_be_about_the_same_rows(shop):
    add_orders(shop)
    run = start()
    chunk_by_chunk(add_server("a"), 2)
    control.cancel(run.pk)
    with pytest.raises(Refusal, match="did not delete"):
        start("delete", {"take_over": run.pk})
    wrong = run_job(engine={"take_over": run.pk}, table="line", where="", set={"amount": "2"})
    assert "do not mean the same rows" in wrong.error
    assert run_job(engine={"take_over": wrong.pk}, table="public.orders").done == 20
    assert versions(shop) == {1: 30}


def test_the_same_work_does_not_overlap_however_it_is_spelled(shop):
    start()
    with pytest.raises(Refusal, match="does the same work"):
        start(table="public.orders", where="STATUS='done' -- again", undo_days=0)
