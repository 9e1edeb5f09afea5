import pytest

from splitter.engine.models import Job
from splitter.engine.start import run_job
from splitter.history.runs import archive
from splitter.sources.receipts import chunk_receipts
from tests.splitter.history.conftest import double, lose_index  # noqa: F401
from tests.splitter.history.support import archived, criteria, found, orders, states, synced
from tests.splitter.links.support import ORDER_LINK, ORDERS, link, sync
from tests.support.work import exported, load, work


def linked(shop, count=20, **keys):
    shop.sql(ORDERS.format(count))
    link(**ORDER_LINK | keys)
    assert sync()["created"] == count
    criteria(), synced()


def ids(database, table):
    return [id for (id,) in database.sql(f"SELECT id FROM {table} ORDER BY 1")]


def test_an_order_that_is_gone_leaves_the_index(lose_index, shop):  # noqa: F811
    linked(shop, 3)
    shop.sql("UPDATE orders SET customer = 'Changed' WHERE id = 2")
    sync()
    shop.sql("DELETE FROM line WHERE order_id < 3; DELETE FROM orders WHERE id < 3")
    assert sync() == {"removed": 2} and found() == ["3"] and states() == {"3": "staged"}


@pytest.mark.parametrize("to_source", ["", "vault"])
def test_archiving_moves_the_real_rows_that_the_index_holds_as_they_are(shop, vault, to_source):
    linked(shop, to_source=to_source)
    orders("U-1,2011-01-01,,no,Uploaded"), synced()
    shop.sql("UPDATE orders SET customer = 'Changed' WHERE id = 2")
    assert archive.preview("SHOP", 0).tables == ["orders on shop"]
    run = archived()
    assert run.counters() == {"archived": 20, "rows_affected": 19, "line": 38}
    assert [each["id"] for each in exported("failures", run)] == ["2"]
    assert ids(shop, "orders") == [2] and states()["2"] == "staged"
    assert len(ids(vault if to_source else shop, "archive.orders")) == 19
    assert sync() == {"updated": 1} and len(found()) == 21
    synced()
    job = Job.objects.create(
        name="A", component="archive_orders", parameters={"enterprise": "SHOP", "older_than": 0}
    )
    assert work(run_job(job)).counters()["rows_affected"] == 1 and not ids(shop, "orders")


def test_a_crash_before_the_source_commits_leaves_the_rows_for_the_next_run(shop, monkeypatch):
    linked(shop)
    with monkeypatch.context() as patch:
        patch.setattr(chunk_receipts, "_dump", lambda *_: 1 / 0)
        assert archived().state == "failed"
    assert len(ids(shop, "orders")) == 20 and sync() == {}
    assert archived().counters()["rows_affected"] == 20
    assert sync() == {} and set(states().values()) == {"archived"} and len(found()) == 20


def test_an_order_whose_row_cannot_be_deleted_is_not_archived(shop):
    linked(shop, 3)
    shop.sql(
        """CREATE FUNCTION no() RETURNS trigger AS $$ BEGIN RAISE 'no'; END $$ LANGUAGE plpgsql;
           CREATE TRIGGER no BEFORE DELETE ON orders FOR EACH ROW WHEN (OLD.id = 2)
           EXECUTE FUNCTION no()"""
    )
    assert archived().state == "partial" and ids(shop, "orders") == [2]
    assert states() == {"1": "archived", "2": "staged", "3": "archived"}


def test_without_an_archive_the_rows_stay(shop):
    linked(shop, 3, children=[])
    assert archived().counters() == {"archived": 3} and len(ids(shop, "orders")) == 3


def test_rows_that_repeat_an_id_are_lines_and_go_together(shop):
    shop.sql(
        """CREATE TABLE sale (id text, enterprise text, order_date date, item text, state text);
           INSERT INTO sale VALUES ('A', 'SHOP', '2011-01-01', 'pen'), ('A', 'SHOP', NULL, 'ink'),
               ('A', 'OTHER', '2011-01-01', 'cup')"""
    )
    keys = {"columns": ["item"], "write_back": {"state": "state"}, "to_schema": "archive"}
    link(table="sale", kind="history-orders", **keys)
    assert sync() == {"created": 2, "written_back": 2}
    assert exported("history-orders", enterprise="SHOP")[0]["item"] == "pen | ink"
    criteria(), synced()
    assert sync() == {"written_back": 1} and sync() == {}
    assert archived().counters() == {"archived": 1, "rows_affected": 2}
    assert shop.sql("SELECT item, state FROM sale") == [("cup", "history")]


def test_a_new_line_with_the_default_state_gets_its_orders(shop):
    shop.sql(
        """CREATE TABLE sale (id text, order_date date, item text, state text DEFAULT 'new');
           INSERT INTO sale VALUES ('A', '2011-01-01', 'pen')"""
    )
    keys = {"set": {"enterprise": "SHOP"}, "columns": ["item"], "write_back": {"state": "state"}}
    link(table="sale", kind="history-orders", **keys), sync()
    shop.sql("INSERT INTO sale VALUES ('A', '2011-01-01', 'ink')")
    assert sync() == {"updated": 1, "written_back": 1} and sync() == {}
    assert shop.sql("SELECT DISTINCT state FROM sale") == [("history",)]


def test_the_rows_stay_of_an_order_that_an_upload_has_changed(shop):
    linked(shop, 2)
    load("history-orders", "id,enterprise,order_date,customer\n1,SHOP,2011-01-05,Stale"), synced()
    assert archived().counters()["archived"] == 1 and ids(shop, "orders") == [1]
    assert sync() == {"updated": 1}
