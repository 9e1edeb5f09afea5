import pytest
from django.contrib import admin
from django.urls import reverse

from console.kit import sql
from console.kit.config import config_file
from splitter.engine.models import Run
from splitter.planning import storage
from splitter.planning.models import (
    AggregationLevel,
    Cube,
    Function,
    Multiprovider,
    Sequence,
    Variant,
)
from tests.splitter.planning.support import BY_ACCOUNT, COPY, define, facts, put, set_up, start
from tests.support.work import work

pytestmark = pytest.mark.django_db

MARKUP = "=<img/src=x>"


def test_every_page_keeps_text_as_text(client_in):
    set_up(f"{MARKUP},1,{MARKUP},1")
    config_file.apply(
        {
            "multiproviders": [{"name": MARKUP, "cubes": ["Plan"]}],
            "variants": [{"name": MARKUP, "values": {"v": MARKUP}}],
        }
    )
    define((COPY, {"filter": {"account": ["$v", MARKUP]}, **BY_ACCOUNT}), name=MARKUP)
    done = work(start(MARKUP, variant=MARKUP))
    run = start(MARKUP, variant=MARKUP)
    addresses = [run.get_absolute_url(), Sequence.objects.get().get_absolute_url(), "/"]
    addresses += ["/facts/?columns=month", f"/facts/?provider={MARKUP}&rows=cube"]
    addresses += [f"/runs/{done.pk}/facts/?columns=month"]
    addresses += [f"/facts/{Cube.objects.get().pk}/?o=-amount"]
    for model in (each for each in admin.site._registry if each._meta.app_label == "planning"):
        name = f"admin:planning_{model._meta.model_name}"
        addresses += [reverse(f"{name}_changelist"), reverse(f"{name}_export")]
        addresses += [reverse(f"{name}_change", args=[model.objects.first().pk])]
    for client in map(client_in, ["Viewer", "Administrator"]):
        for address in addresses:
            response = client.get(address, follow=True)
            assert response.status_code == 200, address
            assert response.streaming or b"<img/src" not in response.getvalue(), address


def test_facts_sort_by_a_characteristic_with_numbers_by_their_size(administrator):
    def accounts(order):
        page = administrator.get(f"/facts/{Cube.objects.get().pk}/?o={order}")
        return [next(iter(cell)) for cell, _, _ in page.context["rows"]]

    set_up("10,1,x,1 b,1,x,2 9,1,x,4 9,2,x,8 9.5,2,x,16")
    assert accounts("account") == ["9", "9", "9.5", "10", "b"]
    assert accounts("-account") == ["b", "10", "9.5", "9", "9"]


def test_the_pivot_table_and_its_export(administrator):
    def lines(query):
        return (
            administrator.get(f"/facts/?{query}&format=csv").getvalue().decode("utf-8-sig").split()
        )

    set_up("10,1,x,1 10,1,y,2 9,1,x,4 9,2,x,8 7,2,x,16")
    assert lines("rows=account&columns=version&filter=account:!7") == [
        "account,1,2,Total",
        "9,4.00,8.00,12.00",
        "10,3.00,,3.00",
        "Total,7.00,8.00,15.00",
    ]
    assert lines("rows=version&then=month")[1:] == [
        "1,x,5.00",
        "1,y,2.00",
        "2,x,24.00",
        "Total,,31.00",
    ]
    for query, said in [
        ("rows=month&columns=month", "only once"),
        ("filter=mont:1", "Did you mean"),
        ("filter=month:z&columns=version", "no facts here"),
    ]:
        assert said in administrator.get(f"/facts/?{query}").text


def test_editing_a_fact(client_in):
    set_up("a,1,x,1")
    operator, address = client_in("Operator"), f"/facts/{Cube.objects.get().pk}/edit/"
    stored = f"{address}?account=a&version=1&month=x"
    operator.post(address, {"fact-account": "b", "fact-amount": "2.5"})
    assert "no more than 2 decimal" in operator.post(stored, {"fact-amount": "1.234"}).text
    operator.post(stored, {"fact-amount": "7"})
    assert facts() == "a,1,x,7.00 b,#,#,2.50"
    operator.post(stored, {"fact-amount": "7", "delete": ""})
    assert facts() == "b,#,#,2.50"
    set_up(real_time=False)
    assert "read-only" in operator.post(address, {"fact-amount": "1"}).text


def test_starting_a_sequence_twice_from_one_form_starts_it_once(client_in):
    set_up("a,1,x,1")
    define(({"type": "revalue", "percent": {"amount": "$p"}}, {}))
    operator, address = client_in("Operator"), f"/sequences/{Sequence.objects.get().pk}/start/"
    assert "no value for $p" in operator.post(address, {"token": "one"}).text
    for _ in range(2):
        response = operator.post(address, {"token": "one", "values": "p: 50"})
    assert response.url == Run.objects.get().get_absolute_url()


def test_an_operator_keeps_only_variants_of_their_own(client_in):
    shared, operator = Variant.objects.create(name="Shared"), client_in("Operator")
    operator.post("/planning/variant/add/?user=", {"name": "Mine", "user": "", "values": "p: 1"})
    assert Variant.find("Mine").user == "operator"
    for view in ("change", "delete"):
        assert operator.post(f"/planning/variant/{shared.pk}/{view}/").status_code == 403


def test_deleting_a_cube_drops_its_facts(administrator):
    set_up("a,1,x,1")
    config_file.apply({"multiproviders": [{"name": "All", "cubes": ["Plan"]}]})
    table = storage.table(Cube.objects.get().shape)
    for model in (AggregationLevel, Multiprovider, Cube):
        address = f"/planning/{model._meta.model_name}/{model.objects.get().pk}/delete/"
        assert administrator.post(address, {"post": "yes"}).status_code == 302
    assert sql.fetch("SELECT to_regclass(%s)", [table]) == [(None,)]


def test_building_a_model_in_the_browser(page):
    def fill(address, **values):
        page.goto(f"/planning/{address}/add/")
        for name, value in values.items():
            field = page.locator(f"[name={name}]")
            if field.evaluate("each => each.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)

    def save():
        with page.expect_navigation():
            page.locator("[name=_save]").click()

    lines = {"characteristics": "account\nversion\nmonth", "lock_relevant": "account\nversion"}
    fill("cube", name="Plan", key_figures="amount", **lines)
    save()
    fill("aggregationlevel", name="Level", provider="Plan")
    save()
    fill(
        "function",
        name="Copy",
        aggregation_level="Level",
        to="version: 2",
        **{"from": "version: 1"},
    )
    assert not page.locator("[name=percent]").is_visible()
    save()
    assert Function.objects.get().definition.source == {"version": "1"}
    fill("sequence", name="Sequence", **{"steps-0-number": "10", "steps-0-function": "Copy"})
    advice = page.locator("#advice table").inner_text()
    assert "Proposed" in advice and "the function changes it" in advice
    assert "not lock-relevant in the cube Plan" in advice
    save()
    put("a,1,x,1")
    page.get_by_role("button", name="Run now").click()
    page.wait_for_url("**/runs/*/")
    assert Run.objects.get().master_lock
