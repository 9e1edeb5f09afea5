import pytest
from django.core.management.base import CommandError
from hypothesis import example, given, settings
from hypothesis import strategies as some

from console.kit.forms import bind
from splitter.history.search import SearchForm
from tests.splitter.history.support import archived, criteria, found, orders, synced
from tests.support.work import command


@pytest.fixture(autouse=True)
def two_indexes(lose_index):
    orders()
    orders("###,2011-02-01,,,Bo Other", enterprise="OTHER")
    criteria()
    criteria("Other", enterprise_code="OTHER")
    synced()
    synced("Other")


def test_by_words_id_enterprise_and_dates():
    assert found("MÜLLER") == ["A-3", "A-2"]
    assert found("müller bo") == found("", "--id", "A-2") == ["A-2"]
    assert found("brien") == found("O'Brien") == ["A-1"]
    assert found("bo") == ["###", "A-2"]
    assert found("bo", "--enterprise", "OTHER") == found("###") == ["###"]
    assert found("A-2") == ["A-2", "A-5"]
    assert found("", "--since", "2011-01-01", "--until", "2011-01-31") == ["A-3", "A-2"]
    assert found("draft") == found("customer") == found("&|!") == []
    page = command("search_orders", "--limit", 2, "--offset", 1)
    assert (page["count"], [each["id"] for each in page["results"]]) == (5, ["###", "A-3"])
    with pytest.raises(CommandError, match="since: Write a day as"):
        found("", "--since", "May")
    with pytest.raises(CommandError, match="first 10,000"):
        found("", "--offset", 10_000)


def test_an_archived_order_is_found_whole():
    archived()
    assert command("search_orders", "cy")["results"] == [
        {
            "id": "A-3",
            "enterprise": "SHOP",
            "order_date": "2011-01-31T23:30:00Z",
            "colony": "west",
            "state": "archived",
            "index": "test-all",
            "document": {"Customer Name": "Cy Müller"},
        }
    ]


@settings(max_examples=25)
@given(some.text())
@example("'); DROP TABLE history_entry; -- %s \\ (a:* & !b) \"c")
@example("\0\udcff")
@example("word " * 5000 + "x" * 5000)
def test_any_text_is_a_valid_search(text):
    hits = bind(SearchForm, {"text": text}).search(0, 10)
    assert hits.count == len(hits.orders)


def test_as_people_type():
    orders(
        "B-1,2011-05-01,,,anna.meier@example.com",
        "B-2,2011-05-02,,,Łukasz Großmann ØRSTED™ İpek",
        "B-3,2011-05-03,,,Camera DS-7604NI 山田太郎 ΟΔΌΣ",
        f"B-4,2011-05-04,,,{'x' * 3000} tail",
        "B-5,2011-05-05,,,Schnei\u00adder D\u2019Arcy مُحَمَّد שָׁלוֹם",
    )
    synced()
    expected = {
        "muller": ["A-3", "A-2"],
        "cy MUL": ["A-3"],
        "mul cy": [],
        "uller": [],
        "ann obrien": ["A-1"],
        "O'Bri": ["A-1"],
        "schneider darcy محمد שלום": ["B-5"],
        "meier": ["B-1"],
        "anna.meier@exam": ["B-1"],
        "lukasz grossmann orsted ipek": ["B-2"],
        "DS-7604": ["B-3"],
        "οδος 山田": ["B-3"],
        "太郎": [],
        f"{'x' * 300} ta": ["B-4"],
    }
    assert {text: found(text) for text in expected} == expected
