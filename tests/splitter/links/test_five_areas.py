"""From rows in a second cluster to results there, beside an application, with a worker killed."""

import random
import threading
from contextlib import contextmanager

import pytest

from console.kit.config import config_file
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from splitter.history.runs import archive
from tests.loyalty.support import set_up
from tests.splitter.history import support as history
from tests.splitter.links import support
from tests.splitter.links.support import conflicts, link, start
from tests.splitter.planning import support as planning
from tests.support.cluster import eventually, wait_for
from tests.support.work import configure, exported

SMALL = {"chunk_size": 40}
# Each write of ours sleeps, so that a worker can be caught in the middle of one.
SLOW = """
    CREATE OR REPLACE FUNCTION slow() RETURNS trigger AS $$ BEGIN
        PERFORM pg_sleep(0.05) WHERE current_setting('application_name') LIKE 'loadsplitter %';
        RETURN NULL;
    END $$ LANGUAGE plpgsql;
    CREATE TRIGGER slow AFTER INSERT OR UPDATE OR DELETE ON {} EXECUTE FUNCTION slow()
"""


@pytest.fixture
def kill_one(shop, cluster):
    """Starts two servers. Returns what kills one of them while it writes to the source."""
    workers = dict(zip("ab", cluster.start(a=1, b=1), strict=True))
    configure(a=1, b=1)

    def kill():
        server = shop.caught_asleep("true").server
        workers[server].kill()
        cluster.start(**{server: 1})

    return kill


@contextmanager
def application(shop, statement, rows):
    """Runs the statement for one random row after another."""
    stop, errors = threading.Event(), []

    def use():
        chance = random.Random(1)
        with shop.connect(autocommit=True) as connection:
            while not stop.wait(0.02):
                try:
                    connection.execute(statement, {"n": chance.randint(1, rows)})
                except Exception as error:
                    errors.append(error)

    user = threading.Thread(target=use)
    user.start()
    try:
        yield
    finally:
        stop.set()
        user.join()
    assert errors == []


def done(run):
    run = wait_for(run)
    assert run.state == "succeeded", run.error
    return run


@pytest.mark.long
def test_assignment(shop, kill_one):
    support.accounts(shop, 400)
    shop.sql(SLOW.format("account"))
    theirs = """UPDATE account SET name = name || '!', owner_id = CASE WHEN account_no %% 10 = 0
                THEN 'kim' ELSE owner_id END WHERE account_no = %(n)s"""
    with application(shop, "UPDATE account SET name = name || '?' WHERE account_no = %(n)s", 400):
        done(start(request=SMALL))
    with application(shop, theirs, 400):
        done(support.start_assigning())
        run = start(request=SMALL)
        kill_one(), done(run)
    done(start()), done(support.start_assigning()), done(start())
    disputed = {id for id, *_ in conflicts()}
    ours = {each["id"]: each for each in exported("records")}
    for id, name, country, owner in shop.sql(
        "SELECT account_no, name, country, owner_id FROM account"
    ):
        is_theirs = id % 10 == 0 and name.endswith("!")
        assert owner == ("kim" if is_theirs else {"DE": "ana", "FR": "luc"}[country])
        assert ours[str(id)]["name"] == name
        assert ours[str(id)]["owner"] == owner or (is_theirs and str(id) in disputed)
    assert {each["person"] for each in exported("assignments") if each["manual"]} <= {"kim"}


@pytest.mark.long
def test_service_levels(shop, kill_one):
    config_file.apply({"preferences": {"SLAAgentEnabled": False, "SLAAgentInterval": 1}})
    support.tickets(shop, 300)
    shop.sql(SLOW.format("ticket"))
    closing = "UPDATE ticket SET closed_at = now() WHERE id = %(n)s AND closed_at IS NULL"
    with application(shop, closing, 100):
        run = start(request=SMALL)
        kill_one(), done(run)
    config_file.apply({"preferences": {"SLAAgentEnabled": True}})
    wrong = """SELECT FROM ticket WHERE (agent, urgency) <>
               CASE WHEN closed_at IS NULL THEN ('duty'::text, 40) ELSE ('bob'::text, 10) END"""
    eventually(lambda: not shop.sql(wrong), every=0.1)
    still_open = shop.sql("SELECT id::text FROM ticket WHERE closed_at IS NULL")
    assert sorted((each["assignment"],) for each in exported("sla-events")) == sorted(still_open)
    assert len(still_open) < 300 and not conflicts()


@pytest.mark.long
def test_loyalty(shop, kill_one):
    set_up(1_000_000)
    shop.sql(
        f"""{support.TILL}; INSERT INTO member SELECT generate_series(1, 100);
            INSERT INTO sale (member, points) SELECT 1 + n % 100, n FROM generate_series(1, 300) n;
            {SLOW.format("sale")}"""
    )
    link(**support.SALE_LINK), link("Members", **support.MEMBER_LINK)
    with application(shop, "INSERT INTO sale (member, points) VALUES (%(n)s, 7)", 100):
        done(start("Members"))
        run = start(request=SMALL)
        kill_one(), done(run), done(distribute_data(Request("loyalty")))
    done(start()), done(distribute_data(Request("loyalty")))
    wrong = """SELECT FROM member
               WHERE balance <> (SELECT sum(points) FROM sale WHERE member = member.id)
               UNION ALL SELECT FROM sale WHERE status IS DISTINCT FROM 'processed'"""
    eventually(lambda: not shop.sql(wrong), every=0.1)


@pytest.mark.long
def test_history(shop, kill_one):
    shop.sql(f"{support.ORDERS.format(400)}; {SLOW.format('orders')}")
    link(**support.ORDER_LINK)
    done(start(request=SMALL)), history.criteria(), done(history.trigger())
    with application(shop, "UPDATE orders SET customer = 'Changed' WHERE id = %(n)s * 4", 100):
        parameters = archive.request_for("SHOP", 0).parameters
        run = distribute_data(Request("archive_orders", parameters=parameters, **SMALL))
        kill_one(), done(run)
    done(start())
    moved = dict(shop.sql("SELECT id::text, customer FROM archive.orders"))
    stayed = dict(shop.sql("SELECT id::text, customer FROM orders"))
    assert len(moved) + len(stayed) == 400 and set(stayed.values()) == {"Changed"}
    assert "Changed" not in moved.values()
    assert len(shop.sql("SELECT FROM archive.line")) == 2 * len(moved)
    orders = exported("history-orders")
    assert {each["id"]: each["customer"] for each in orders} == moved | stayed
    assert {each["id"] for each in orders if each["state"] == "archived"} == moved.keys()


@pytest.mark.long
def test_planning(shop, kill_one):
    planning.set_up()
    planning.define((planning.COPY, {}))
    shop.sql(
        f"{support.BUDGET}; INSERT INTO budget SELECT n, 1, 1, n FROM generate_series(1, 300) n"
    )
    link(**support.BUDGET_LINK)
    link("Out", direction="out", table="result", kind="plan-facts", only={"version": "2"})
    done(start("Out")), shop.sql(SLOW.format("result"))
    with application(shop, "INSERT INTO budget VALUES (%(n)s, 1, 1, 1)", 300):
        done(start(request=SMALL)), done(planning.start())
        kill_one()
    done(start()), done(planning.start())
    difference = """SELECT FROM (SELECT account, sum(amount) FROM budget GROUP BY 1) AS wanted
                    FULL JOIN result USING (account) WHERE sum IS DISTINCT FROM amount"""
    eventually(lambda: not shop.sql(difference), every=0.1)
