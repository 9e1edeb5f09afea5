import pytest

from tests.splitter.sources.support import second_cluster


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
