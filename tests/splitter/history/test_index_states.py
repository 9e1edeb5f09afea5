"""An index that is closed, and one that release 0.1.0 has written."""

from importlib import import_module

import pytest
from django.core.management.base import CommandError
from opensearchpy import OpenSearch

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.engine.runs.summary import why_waiting
from splitter.engine.worker import task_loop
from splitter.history import store
from splitter.history.agents import update_old_documents
from splitter.history.index import choice
from splitter.history.index.opensearch import MAPPINGS
from splitter.history.models import IndexException
from tests.splitter.history.conftest import REAL
from tests.splitter.history.support import criteria, found, orders, staged, synced
from tests.support.work import go_on, work

MIGRATION = import_module("splitter.history.migrations.0003_words_as_typed")
on_a_server = pytest.mark.parametrize(
    "lose_index", ["double", *["real"] * bool(REAL)], indirect=True
)


@pytest.fixture
def indexed(lose_index):
    orders("1,2011-01-01,,,Bo Müller", "2,2011-01-02,,,anna.meier@example.com")
    criteria()
    synced()


@on_a_server
def test_a_closed_index_is_an_outage(indexed, monkeypatch):
    monkeypatch.setattr(task_loop, "back_off", lambda retries: 3600)
    indexes = OpenSearch(choice.url()).indices
    indexes.close(index="test-all")
    with pytest.raises(CommandError, match="has closed the index test-all"):
        found("bo")
    with pytest.raises(Refusal, match="closed"), choice.reading() as index:
        list(index.lacking(store.indexed()))
    orders("3,2011-01-03,,,Bo Three")
    run = synced()
    assert (run.state, staged(), IndexException.objects.count()) == ("running", ["1", "2"], 0)
    assert "has closed the index test-all" in why_waiting(run)
    indexes.open(index="test-all")
    assert (go_on(run).state, found("bo")) == ("succeeded", ["3", "1"])


@on_a_server
def test_a_servers_old_documents_are_rewritten_once(indexed, lose_index, administrator):
    lose_index()
    choice._server.cache_clear()
    client = OpenSearch(choice.url())
    fields = {**MAPPINGS["properties"], "words": {"type": "text"}}
    del fields["terms"]
    client.indices.create(index="test-all", body={"mappings": {**MAPPINGS, "properties": fields}})
    old = {"id": "1", "enterprise": "SHOP", "order_date": "2011-01-01T00:00Z", "words": "Bo Müller"}
    client.bulk(body=[{"index": {"_index": "test-all", "_id": "SHOP:1"}}, old])
    client.indices.refresh(index="test-all")
    sql.execute(MIGRATION.MARK)
    assert (found("Müller"), found("muller")) == (["1"], [])
    assert "Until their index is rebuilt" in administrator.get("/orders/search/").text

    update_old_documents("a")
    update_old_documents("b")
    assert work(Run.objects.get(component_name="rebuild_order_index")).state == "succeeded"
    assert (found("muller"), found("meier")) == (["1"], ["2"])
    assert "Until their index is rebuilt" not in administrator.get("/orders/search/").text


@pytest.mark.parametrize("lose_index", ["built in"], indirect=True)
def test_the_migration_rewrites_the_built_in_index(indexed):
    sql.execute("UPDATE history_entry SET words = to_tsvector('simple', 'Früher')")
    orders("2,2011-01-02,,,Changed since")
    sql.execute(MIGRATION.REINDEX)
    assert (found("muller"), found("fruher"), found("changed")) == (["1"], ["2"], [])
