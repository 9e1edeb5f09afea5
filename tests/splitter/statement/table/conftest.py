import pytest

from tests.splitter.statement.table.support import Vault
from tests.support.work import assert_invariants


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
