"""No run creates a table that a publication would send to a subscriber that lacks it."""

import pytest

from splitter.engine.runs import control
from splitter.engine.testing import run_component
from tests.splitter.sources.support import parameters, start
from tests.support.work import work

OUR_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'loadsplitter_runs'"


@pytest.fixture
def publish(shop):
    shop.add_items(10)
    yield lambda what: shop.as_superuser(f"CREATE PUBLICATION feed FOR {what}")
    shop.as_superuser("DROP PUBLICATION feed")


@pytest.mark.parametrize("what", ["ALL TABLES", "TABLES IN SCHEMA loadsplitter_runs"])
def test_it_refuses_with_the_sql_and_uses_the_tables_once_they_are_made(shop, publish, what):
    if "SCHEMA" in what:
        shop.sql("CREATE SCHEMA loadsplitter_runs")
    publish(what)
    rehearsed, run = run_component("rehearsal", parameters=parameters()), work(start())
    assert (rehearsed.state, run.state, rehearsed.error) == ("failed", "failed", run.error)
    assert "The publication feed" in run.error and "First on each subscriber: CREATE" in run.error
    assert (shop.sql(OUR_TABLES), shop.values()) == ([], {0: 10})
    shop.as_superuser(run.error.partition("Then on shop: ")[2])
    control.retry(run.pk)
    assert (work(run).state, shop.values()) == ("succeeded", {1: 10})


def test_a_publication_of_other_tables_is_no_obstacle(shop, publish):
    publish("TABLE item")
    assert (work(start()).state, shop.values()) == ("succeeded", {1: 10})


def test_a_job_that_keeps_no_receipts_needs_no_tables(shop, publish):
    publish("ALL TABLES")
    assert (work(start(safe_to_repeat=True)).state, shop.sql(OUR_TABLES)) == ("succeeded", [])
