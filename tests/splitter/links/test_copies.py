"""Plan facts come in from a table, and any export goes out to a table of ours."""

import pytest

from console.kit.refusal import Refusal
from splitter.engine.context import Context
from splitter.imports import kind_registry
from tests.splitter.links.support import (
    BUDGET,
    BUDGET_LINK,
    accounts,
    assign,
    bad_rows,
    link,
    look,
    refusal,
    sync,
)
from tests.splitter.planning import support as planning
from tests.support.work import exported, load

OUT = {"direction": "out", "table": "archive.copy"}


def test_the_rows_of_one_cell_are_summed(shop):
    planning.set_up()
    shop.sql(
        f"""{BUDGET}; INSERT INTO budget VALUES ('a', 1, 1, 10), ('a', 1, 1, 10), ('b', 1, 1, 3),
                (NULL, 1, 1, 1), ('#', 1, 1, 2)"""
    )
    link(**BUDGET_LINK)
    assert sync() == {"created": 3} and planning.facts() == "#,1,1,3.00 a,1,1,20.00 b,1,1,3.00"
    shop.sql("DELETE FROM budget WHERE account IS NULL OR account = 'b'")
    assert sync() == {"updated": 1, "removed": 1} and planning.facts() == "#,1,1,2.00 a,1,1,20.00"
    with pytest.raises(Refusal, match="fills one cube"):
        link(set={})


def test_a_table_of_ours_follows_the_plan(shop):
    planning.set_up("a,1,1,10 b,1,1,5")
    link(**OUT, kind="plan-facts", only={"cube": "Plan"})
    assert sync()["created"] == 2 and look() == []
    planning.perform(planning.DOUBLE, filter={"account": ["a"]})
    assert look()[0].counters()["updated"] == 1
    assert shop.sql("SELECT account, amount FROM archive.copy ORDER BY 1") == [("a", 20), ("b", 5)]


def test_every_export_can_be_copied(shop):
    accounts(shop)
    sync(), assign(), planning.set_up("a,1,1,10")
    for name, kind in kind_registry.registry.items():
        if kind.is_stored:
            link(name, direction="out", kind=name, table=f'"{name}"')
            sync(name)
            assert shop.sql(f'SELECT count(*) FROM "{name}"') == [(len(exported(name)),)]
            assert sync(name) == {}


def test_a_new_heading_becomes_a_column(shop):
    load("records", "object_type,id,a\nT,1,5\nT,2,6")
    link(**OUT, kind="records")
    sync()
    load("records", "object_type,id,b\nT,1,x", replace="object_type: T")
    assert sync() == {"updated": 1, "removed": 1, "written_back": 1}
    assert shop.sql("SELECT id, a, b FROM archive.copy") == [("1", 5, "x")]


def test_it_refuses_a_table_that_holds_rows_which_it_did_not_write(shop):
    accounts(shop)
    link("Out", direction="out", kind="people", table="account")
    assert "did not write" in refusal("Out") and len(shop.sql("SELECT FROM account")) == 4
    shop.sql("TRUNCATE account")
    assert "lacks the export's column" in refusal("Out")
    link("Out", table="staff")
    sync("Out")
    shop.sql("INSERT INTO staff (id) VALUES ('theirs')")
    assert "did not write" in refusal("Out") and len(shop.sql("SELECT FROM staff")) == 4
    shop.sql("TRUNCATE staff")
    assert sync("Out")["created"] == 3


def test_it_knows_its_table_whether_or_not_the_source_committed(shop, monkeypatch):
    load("people", "id\nana")
    link(**OUT, kind="people")
    sync(), load("people", "id\nbo")
    commit = Context.commit_aside
    with monkeypatch.context() as patch:
        patch.setattr(Context, "commit_aside", lambda *arguments: (commit(*arguments), 1 / 0))
        refusal()
    assert sync()["created"] == 1


def test_it_creates_no_table_that_a_publication_would_take_in(shop):
    shop.as_superuser("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        link(**OUT, kind="people")
        assert "First on each subscriber" in refusal()
    finally:
        shop.as_superuser("DROP PUBLICATION everything")


def test_a_fact_that_is_too_large_holds_up_no_other(shop):
    planning.set_up()
    shop.sql(
        f"""{BUDGET}; INSERT INTO budget VALUES ('a', 1, 1, 10), ('b', 1, 1, 1e30),
                ('c', 1, 1, 6e19), ('c', 1, 1, 6e19)"""
    )
    link(**BUDGET_LINK)
    assert sync(state="partial") == {"created": 1} and planning.facts() == "a,1,1,10.00"
    assert ["past 20 digits" in each for each in bad_rows().values()] == [True, True]


def test_a_column_follows_its_heading_to_another_type(shop):
    load("records", "object_type,id,a\nT,1,5")
    link(**OUT, kind="records"), sync()
    load("records", "object_type,id,a\nU,1,abc")
    sync()
    assert shop.sql("SELECT a FROM archive.copy ORDER BY 1") == [("5",), ("abc",)]
