"""Components in Python, starting with the how-to's own example."""

import os
import re
import subprocess
from datetime import date

import pytest
from django import forms
from django.db import connection, connections
from django.db.models import F

from console.kit import sql
from splitter.engine import component
from splitter.engine.authoring import OnKeys
from splitter.engine.testing import run_component
from splitter.records.authoring import OnRecords
from splitter.records.models import Record
from splitter.statement.authoring import OnSource
from tests.support.cluster import MANAGE, ROOT
from tests.support.counting.models import Item
from tests.support.work import add_items, exported, load, values

HOW_TO = (ROOT / "docs/python-components.md").read_text()
MODULE, ITS_TEST = re.findall(r"```python\n(.*?)```", HOW_TO, re.DOTALL)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(component, "registry", dict(component.registry))


def test_the_how_to_and_its_test(shop, administrator):
    shop.add_items(120)
    names = {}
    exec(MODULE + ITS_TEST, names)
    names["test_prices_go_up"](None)
    assert shop.sql("SELECT DISTINCT price FROM item") == [(11,)]
    page = administrator.get("/distribute/?component=raise_prices").text
    assert 'name="p-percent"' in page and 'name="p-lock_timeout"' in page


def test_the_setting_or_an_entry_point_names_the_module(shop, cluster, tmp_path):
    shop.add_items(120)
    (tmp_path / "pricing.py").write_text(MODULE)
    cluster.start({"PYTHONPATH": str(tmp_path), "LOADSPLITTER_MODULES": "pricing"}, a=1)
    (package := tmp_path / "pricing-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: pricing\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[loadsplitter]\npricing = pricing\n")
    subprocess.run(
        [*MANAGE, "distribute_data", "--component", "raise_prices", "--param", "percent=2.5"],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        check=True,
        timeout=60,
    )
    assert shop.sql("SELECT DISTINCT price FROM item") == [(10.25,)]


def test_on_a_source_an_exception_fails_its_row_and_a_stray_or_stops_the_run(shop):
    @component.register
    class Fussy(OnSource):
        name, source, chunk_size = "fussy", "shop", 50

        class form(forms.Form):
            above = forms.IntegerField()
            stray = forms.BooleanField(required=False)

        def select(self, parameters):
            return "SELECT id FROM item WHERE id > :above"

        def work(self, rows):
            change = f"UPDATE item SET value = value + :step WHERE id IN ({rows.sql}) OR :stray"
            rows.execute(change, step=2)
            rows.count("seen", len(rows.ids))
            if 77 in rows.ids:
                raise ValueError("not that one")

    shop.add_items(120)
    run = run_component("fussy", parameters={"above": 20})
    assert (run.error, run.counters(), shop.values()) == ("", {"seen": 99}, {0: 21, 2: 99})
    assert exported("failures", run) == [{"id": "77", "error": "ValueError: not that one"}]
    assert "stray OR" in run_component("fussy", parameters={"above": 0, "stray": True}).error


def test_on_records_it_gets_the_object_type_and_typed_parameters(db):
    @component.register
    class Stamp(OnRecords):
        name = "stamp"

        class form(forms.Form):
            day = forms.DateField(initial=date(2020, 1, 1))

        def work(self, rows):
            stamp = f"{rows.object_type} {rows.parameters['day'].year}"
            rows.count("stamped", rows.records.update(name=stamp))
            rows.log(stamp)

    load("records", "object_type,id,n\nA,1,1\nA,2,2\nB,3,3\n")
    targets = [{"name": "A", "where": "n = 2"}, {"name": "B", "parameters": {"day": "2021-02-03"}}]
    run = run_component("stamp", object_types=targets)
    assert dict(Record.objects.values_list("key", "name")) == {
        "1": "",
        "2": "A 2020",
        "3": "B 2021",
    }
    assert run.counters() == {"stamped": 2} and run.events.filter(message="B 2021").exists()


def test_on_keys_from_a_query(db):
    @component.register
    class Bump(OnKeys):
        name = "bump"

        def select(self, parameters):
            return Item.objects.filter(pk__gt=5)

        def work(self, rows):
            Item.objects.filter(pk__in=rows.ids).update(value=F("value") + 1)

    add_items(30)
    assert (run_component("bump", chunk_size=7).done, values()) == (25, {0: 5, 1: 25})


def test_text_keys_stay_text_in_the_sql_statement(db):
    keys, seen = ["%s", "'); --", "\\", '"', "NULL"], []

    @component.register
    class Echo(OnKeys):
        name, key_type = "echo", "text"

        def select(self, parameters):
            return [*keys, *keys, None]

        def work(self, rows):
            seen.extend(key for (key,) in sql.fetch(f"{rows.sql} LIMIT %s", [9]))
            rows.skip(rows.ids[0], "The first.")

    run = run_component("echo")
    assert (seen, exported("failures", run)[0]["id"]) == (sorted(keys), '"')


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (lambda: Item.objects.order_by("-pk")[:3], [8, 9, 10]),
        (lambda: Item.objects.order_by("pk").values_list("pk", flat=True)[2:4], [3, 4]),
        (lambda: Item.objects.order_by("value", "-pk").distinct("value"), [10]),
        (lambda: Item.objects.using("other").filter(value=0), [101, 102]),
        (
            lambda: Item.objects.using("other").values_list("pk", flat=True).order_by("-pk")[:1],
            [102],
        ),
        (lambda: Item.objects.using("other").none(), []),
    ],
)
def test_a_query_set_keeps_its_slice_and_its_database(shop, query, expected):
    seen = []

    @component.register
    class Look(OnKeys):
        name = "look"

        def select(self, parameters):
            return query()

        def work(self, rows):
            seen.extend(rows.ids)

    add_items(10)
    shop.sql("CREATE TABLE counting_item AS SELECT generate_series(101, 102) AS id, 0 AS value")
    settings = {"NAME": "shop", "USER": "shop", "HOST": f"{shop.home.sockets}/pg"}
    connections["other"] = type(connections["default"])(
        connection.settings_dict | settings, "other"
    )
    try:
        assert (run_component("look").error, seen) == ("", expected)
    finally:
        connections["other"].close()
        del connections["other"]
