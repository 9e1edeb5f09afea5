import pytest

from tests.splitter.sources.support import Vault, second_cluster
from tests.support.work import assert_invariants


@pytest.fixture(scope="session")
def source_cluster(services):
    with second_cluster() as started:
        yield started


@pytest.fixture
def shop(source_cluster, db, monkeypatch):
    """The source `shop`, empty. Workers that a test starts inherit it."""
    source_cluster.services.revive()
    source_cluster.reset()
    monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", source_cluster.url)
    return source_cluster


@pytest.fixture
def vault(shop, monkeypatch):
    """The source `vault`, empty."""
    if not shop.sql("SELECT FROM pg_database WHERE datname = 'vault'"):
        shop.administer("CREATE DATABASE vault OWNER shop")
    shop.administer(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'vault'"
    )
    vault = Vault(shop)
    vault.sql("DROP SCHEMA IF EXISTS loadsplitter_runs, archive CASCADE")
    monkeypatch.setenv("LOADSPLITTER_SOURCE_VAULT", vault.url)
    yield vault
    assert_invariants()
