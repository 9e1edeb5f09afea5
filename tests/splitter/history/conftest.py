import os

import pytest
from opensearchpy import OpenSearch

from splitter.history.index import choice
from splitter.history.models import Entry, SavedIndex
from tests.splitter.history.double import search_double

REAL = os.environ.get("TEST_SEARCH_URL")
"""A throw-away OpenSearch. The tests make and delete indexes whose names start with `test-`."""


@pytest.fixture
def double(db, monkeypatch):
    with search_double() as server:
        monkeypatch.setenv(choice.VARIABLE, server.url)
        yield server


@pytest.fixture(params=["built in", "double", *["real"] * bool(REAL)])
def lose_index(request, db, monkeypatch):
    """Runs the test on each back end. Calling it destroys the indexes behind the product's back."""
    if request.param == "built in":
        yield Entry.objects.all().delete
        return
    url = REAL if request.param == "real" else request.getfixturevalue("double").url
    monkeypatch.setenv(choice.VARIABLE, url)

    def lose():
        for index in SavedIndex.objects.filter(name__startswith="test-"):
            OpenSearch(url).indices.delete(index=index.name, ignore=404)

    yield lose
    lose()
