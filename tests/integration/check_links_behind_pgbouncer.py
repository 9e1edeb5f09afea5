"""Links whose source is behind PgBouncer in transaction mode. Part of `./run check-integration`."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from sla.escalation.interval import Settings, run_interval
from splitter.links.models import Link, Standing
from splitter.links.sync import rereading
from splitter.links.views.preview import preview
from tests.integration.pgbouncer import SETTINGS, pgbouncer
from tests.splitter.history import support as history
from tests.splitter.links.support import (
    ORDER_LINK,
    ORDERS,
    accounts,
    assign,
    link,
    look,
    owners,
    sync,
    tickets,
)
from tests.support.work import assert_invariants, exported, load

POOL = 3
LEFT_BEHIND = """
    SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
        AND name NOT IN ('application_name', 'client_encoding')
    UNION ALL SELECT relname FROM pg_class WHERE relpersistence = 't'
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
"""


@pytest.fixture(autouse=True)
def bouncer(transactional_db, shop, monkeypatch):
    """Each transaction gets another server connection than the last, and must leave it clean."""
    further = "server_round_robin = 1\nquery_wait_timeout = 20\n"
    monkeypatch.setattr("tests.integration.pgbouncer.SETTINGS", SETTINGS + further)
    with pgbouncer(shop, POOL) as started:
        monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", started.url)
        assert left_behind(started) == []
        yield started
        assert left_behind(started) == []
    assert_invariants()


@contextmanager
def whole_pool(bouncer):
    with ExitStack() as stack:
        connections = [stack.enter_context(bouncer.connect()) for _ in range(POOL)]
        for each in connections:
            stack.enter_context(each.transaction())
        yield connections


def left_behind(bouncer):
    with whole_pool(bouncer) as connections:
        return [name for each in connections for (name,) in each.execute(LEFT_BEHIND)]


def test_rows_come_in_and_results_go_out(shop):
    accounts(shop, every="30s"), tickets(shop, 2, name="Tickets")
    assert preview(Link.find("L")).counts["Created"] == 4
    link("Copy", direction="out", table="seat", kind="assignments")
    sync(), sync("Tickets"), sync("Copy"), assign()
    shop.sql(
        """UPDATE account SET owner_id = 'kim' WHERE account_no = 1;
           DELETE FROM account WHERE account_no = 4;
           UPDATE ticket SET closed_at = now() WHERE id = 1"""
    )
    run_interval("a", Settings.read()), look(), look()
    assert owners(shop) == ["kim", "ana", "luc"] and sync() == {"conflicts": 1}
    assert shop.sql("SELECT agent FROM ticket ORDER BY id") == [("bob",), ("duty",)]
    assert shop.sql("SELECT person FROM seat ORDER BY id") == [("luc",), ("ana",), ("luc",)]


def test_archiving_moves_the_real_rows(shop):
    shop.sql(ORDERS.format(5))
    link(**ORDER_LINK), sync(), history.criteria(), history.synced()
    assert history.archived().counters() == {"archived": 5, "rows_affected": 5, "line": 10}
    assert shop.sql("TABLE orders") == [] and sync() == {}


def test_queries_that_it_holds_back_hold_up_no_other_tickets_events(shop, bouncer, monkeypatch):
    tickets(shop, 1), sync()
    load("sla-assignments", "id,service_level,start\nuploaded,Support,2026-01-01")
    monkeypatch.setattr(rereading, "SECONDS", 0.5)
    began = time.monotonic()
    with whole_pool(bouncer):
        run_interval("a", Settings.read())
    assert time.monotonic() - began < 10 and "not answered" in Standing.objects.get().problem
    assert [each["assignment"] for each in exported("sla-events")] == ["uploaded"]
