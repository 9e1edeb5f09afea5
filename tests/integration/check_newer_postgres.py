"""A source on each newer PostgreSQL. Part of `./run check-integration`."""

import pytest

from console.site.stack import programs
from splitter.engine.testing import run_component
from tests.integration import downloads
from tests.splitter.sources.selections import test_recheck
from tests.splitter.sources.statements import test_row_errors, test_trial
from tests.splitter.sources.support import add_one, parameters, second_cluster
from tests.support.work import work

# What reads PostgreSQL's plans, catalogues or errors, which differ from version to version.
server, items = test_recheck.server, test_row_errors.items
BORROWED = [
    test_recheck.test_a_cart_being_paid_keeps_its_lines,
    test_recheck.test_carts_paid_before_their_chunk_or_during_it_are_kept,
    test_row_errors.test_a_triggers_own_code,
    test_row_errors.test_a_row_level_security_check,
]
globals().update({each.__name__: each for each in BORROWED})


@pytest.fixture(scope="module", params=downloads.POSTGRES_RELEASES)
def source_cluster(request, services):
    server = downloads.postgres(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(programs, "postgres", lambda _: server)
        with second_cluster() as started:
            assert started.sql("SHOW server_version")[0][0].startswith(f"{request.param}.")
            yield started


@pytest.fixture
def shop(source_cluster, db, monkeypatch):
    source_cluster.reset()
    monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", source_cluster.url)
    return source_cluster


def test_a_roles_transaction_timeout_does_not_override_the_jobs_limits(shop):
    shop.add_items(100)
    shop.as_superuser("ALTER ROLE shop SET transaction_timeout = '300ms'")
    try:
        run = work(add_one(sleep=0.6, staging_sleep=0.6))
    finally:
        shop.as_superuser("ALTER ROLE shop RESET transaction_timeout")
    assert (run.state, shop.values()) == ("succeeded", {1: 100})
    assert not run.events.filter(level="warning").exists()


@pytest.mark.parametrize("statement", test_trial.STRAY)
def test_a_stray_or_is_refused(shop, statement):
    shop.add_items(120)
    shop.sql(test_trial.SETUP)
    given = parameters(select=test_trial.FIRST_100, statement=statement)
    assert "stray OR" in run_component("statement", parameters=given).error
