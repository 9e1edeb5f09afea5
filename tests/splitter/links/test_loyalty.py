from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from tests.loyalty.support import set_up
from tests.splitter.links.support import (
    MEMBER_LINK,
    SALE_LINK,
    TILL,
    bad_rows,
    conflicts,
    link,
    look,
    settle,
    start,
    sync,
)
from tests.support.work import exported, work


def post():
    return work(distribute_data(Request("loyalty")))


def balances(shop):
    return dict(shop.sql("SELECT id, balance FROM member"))


def test_balances_and_statuses_are_written_and_one_that_is_there_is_a_conflict(shop):
    set_up(10_000)
    shop.sql(
        f"""{TILL}; INSERT INTO member VALUES ('ana', DEFAULT), ('bo', 999), ('cy', NULL);
            INSERT INTO sale (member, type, points, status) VALUES ('ana', NULL, 100, 'new'),
                ('bo', NULL, 50, 'new'), ('cy', 'redemption', 5, NULL)"""
    )
    link("Sales", **SALE_LINK), link(**MEMBER_LINK)
    sync("Sales"), post()
    assert sync()["written_back"] == 2 and conflicts() == [("bo", "balance", "999", "50")]
    look()
    statuses = shop.sql("SELECT status FROM sale ORDER BY id")
    assert statuses == [("processed",), ("processed",), ("rejected",)]
    shop.sql("UPDATE member SET balance = 1 WHERE id = 'ana'")
    assert sync() == {"conflicts": 2} and balances(shop) == {"ana": 1, "bo": 999, "cy": 0}
    settle("ours")
    assert sync() == {"written_back": 2} and balances(shop) == {"ana": 100, "bo": 50, "cy": 0}


def test_a_transaction_that_has_changed_or_gone_is_listed_and_stays(shop):
    set_up(10_000)
    shop.sql(f"{TILL}; INSERT INTO sale (member, points) SELECT 'ana', generate_series(1, 30)")
    link(**SALE_LINK)
    sync(), post(), sync()
    shop.sql("UPDATE sale SET points = 500 WHERE id = 1; DELETE FROM sale WHERE id > 20")
    run = work(start())
    assert run.state == "succeeded" and len(exported("failures", run)) == len(bad_rows()) == 11
    assert "other content" in bad_rows()["1"] and "gone" in bad_rows()["30"]
    assert work(start()).total == 0 and exported("loyalty-members")[0]["balance"] == 465
    shop.sql("UPDATE sale SET points = 1 WHERE id = 1")
    assert sync() == {} and "1" not in bad_rows()


def test_transactions_come_in_their_order_although_the_engine_works_between_chunks(shop):
    set_up(10_000)
    shop.sql(
        f"""{TILL}; INSERT INTO sale (id, member, type, points, date) VALUES
            (1, 'ana', 'redemption', 5, '2026-03-01'), (10, 'ana', 'redemption', 5, '2026-01-01'),
            (9, 'ana', 'accrual', 10, '2026-01-01')"""
    )
    link(**SALE_LINK)
    sync(request={"chunk_size": 1})
    assert [each["id"] for each in exported("loyalty-transactions")] == ["9", "10", "1"]
