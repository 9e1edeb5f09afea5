"""Finding records by owner and outcome, and editing a rule against the records."""

import re
from html import unescape

import pytest
from django.forms import model_to_dict

from splitter.assignment import matching
from splitter.assignment.models import Candidate, Criterion, Person, Rule
from splitter.engine.runs.summary import notes
from splitter.engine.start import undo_run
from splitter.records.models import ObjectType
from tests.splitter.assignment.support import assign, owners, rule, set_up
from tests.support.work import load, work

pytestmark = pytest.mark.django_db

THINGS = """id,name,Country,Amount,locked
1,Kite,Sweden,10,
2,Lark,Norway,20,
3,Mole,"Korea, Republic of",30,
4,Newt,Sweden,40,yes
5,Orca,<b>Peru,50,
"""
NORDIC = rule("R", "ann", criteria=[{"field": "Country", "any_of": ["Sweden", "Norway"]}])


def listed(client, address):
    return "".join(each.key for each in client.get(address).context["cl"].result_list)


def behind_the_counters(client, run):
    links = re.findall(r'id="list-(\w+)" href="([^"]+)"', client.get(run.get_absolute_url()).text)
    return {name: listed(client, address) for name, address in links}


def test_records_show_and_filter_by_their_owner(client_in):
    set_up(THINGS, NORDIC, people={"bob": {}})
    load("assignments", "object_type,id,person,primary,manual\nThing,1,bob,no,yes")
    assign()
    viewer = client_in("Viewer")
    shown = viewer.get("/records/record/").context["cl"].result_list
    assert [each.owner for each in shown] == ["ann", "ann", None, None, None]
    for owner, expected in {"ann": "12", "bob": "", "(nobody)": "345"}.items():
        assert listed(viewer, f"/records/record/?owner={owner}") == expected
    assert "Lark" in viewer.get("/assignment/assignment/").text


@pytest.mark.parametrize(("reporting", "few"), [(False, 10), (True, 10), (False, 0)])
def test_each_counter_leads_to_its_records(client_in, monkeypatch, reporting, few):
    monkeypatch.setattr("splitter.assignment.runs.outcomes.FEW", few)
    set_up(THINGS, NORDIC)
    run, viewer = assign(chunk_size=2, reporting_mode=reporting), client_in("Viewer")
    found = behind_the_counters(viewer, run)
    assert found == {
        "assigned": "12",
        "changed": "12",
        "locked": "4",
        "unassigned": "35",
        "unassigned_no_rule_passes": "35",
        "unchanged": "35",
    }
    assert {name: len(keys) for name, keys in found.items()} == run.counters()
    assert viewer.get("/records/record/?outcome=nonsense").status_code == 302
    if not reporting:
        assert behind_the_counters(viewer, work(undo_run(run))) == {"restored": "12"}


def test_the_default_owners_records_all_count_whatever_the_reason(administrator):
    set_up(THINGS, NORDIC, people={"ann": {"max_load": 1}}, default_owner="desk")
    run = assign()
    assert run.counters()["assigned"] == 4
    assert behind_the_counters(administrator, run)["to_default_owner"] == "235"


def preview(client, *criteria, rule="", more=()):
    data = {"object_type": ObjectType.objects.get().pk, **dict(more)}
    for n, criterion in enumerate(criteria):
        fields = {"field": "", "required": "on", "score": 0, **criterion}
        data |= {f"criteria-{n}-{name}": value for name, value in fields.items()}
    return " ".join(unescape(client.post(f"/rules/matches/?rule={rule}", data).text).split())


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ([{}], "5 of 5 Thing records match"),
        ([{"field": "country", "any_of": "Sweden, Norway"}], "3 of 5"),
        ([{"field": "country", "any_of": "Korea, Republic of"}], "1 of 5"),
        ([{"field": "country", "any_of": "Sweden\nNorwya"}], "No record has “Norwya”"),
        ([{"field": "Country", "none_of": "sweden"}, {"field": "Amount", "max": "30"}], "2 of 5"),
        ([{"field": "Amount", "min": "99", "required": ""}], "5 of 5"),
        ([{"field": "Amount", "min": "99", "DELETE": "on"}], "5 of 5"),
        ([{"field": "Country", "skill": "Country"}], "1 of 5"),
        ([{"skill": "Country", "any_of": "Sweden, Norway"}], "5 of 5"),
        ([{"skill": "Country", "any_of": "Sweden"}], "0 of 5"),
        ([{"field": "Amount", "min": "many"}], "is not a number"),
        ([{"field": "Contry", "min": "1"}], "Did you mean “Country”"),
    ],
)
def test_a_rules_form_counts_its_records(administrator, criteria, expected):
    set_up(THINGS, people={"ann": {"skills": {"Country": "Norway"}}})
    assert expected in preview(administrator, *criteria)


def test_the_count_goes_by_the_rules_candidates(administrator):
    skills = {"ann": {"Country": "Norway", "Level": "2"}, "bob": {"Country": "Sweden"}}
    set_up(THINGS, NORDIC, people={name: {"skills": own} for name, own in skills.items()})
    stored, bob = Candidate.objects.get(), Person.objects.get(key="bob")
    territory = {"field": "Country", "skill": "Country"}

    def count(more, *criteria):
        return preview(administrator, territory, *criteria, rule=stored.rule_id, more=more)

    assert "1 of 5" in count({})
    assert "3 of 5" in count({"candidates-1-person": bob.pk})
    assert "2 of 5" in count({"candidates-0-id": stored.pk, "candidates-0-person": bob.pk})
    assert "3 of 5" in count({"everyone": "on"})
    assert "1 of 5" in count({"everyone": "on"}, {"skill": "Level", "min": 1})
    page = administrator.get(f"/assignment/rule/{stored.rule_id}/change/").text
    assert f"/rules/matches/?rule={stored.rule_id}" in page


def test_only_a_newly_typed_line_is_split(administrator):
    kept = "Sweden, Kingdom of"
    set_up(THINGS, rule("R", criteria=[{"field": "Country", "any_of": [kept]}]))
    criterion = Criterion.objects.get()
    typed = {"id": criterion.pk, "field": "Country", "any_of": kept}
    assert "0 of 5" in preview(administrator, typed)
    typed |= {"any_of": f"{kept}\nNorway; Chile", "score": 0}
    data = {name: value or 0 for name, value in model_to_dict(criterion.rule).items()}
    data |= {"group": "", "active_from": "", "active_to": ""}
    data |= {f"criteria-0-{name}": value for name, value in typed.items()}
    for prefix, count in {"criteria": 1, "candidates": 0}.items():
        data |= {f"{prefix}-TOTAL_FORMS": count, f"{prefix}-INITIAL_FORMS": count}
    page = administrator.post(f"/assignment/rule/{criterion.rule_id}/change/", data, follow=True)
    assert "“Norway; Chile” was saved as separate values: “Norway”, “Chile”." in page.text
    assert Criterion.objects.get().any_of == [kept, "Norway", "Chile"]


@pytest.mark.parametrize(("least", "is_met"), [("9%", True), ("0.4", True), ("40", False)])
def test_a_level_in_percent_is_a_fraction_and_a_run_says_if_nobody_reaches_it(least, is_met):
    set_up("id\n1", rule("R", "ann", criteria=[{"skill": "Level", "min": least}]))
    load("people", "id,Level\nann,50%")
    found = notes(assign())
    note = f"Nobody meets this criterion of the rule “R”: The person’s Level is at least {least}."
    assert (owners(), found) == (({"1": "ann"}, []) if is_met else ({}, [note]))


def test_very_many_different_records_are_estimated(administrator, monkeypatch):
    set_up("id\n" + "\n".join(map(str, range(2000))))
    monkeypatch.setattr(matching, "MOST_COMPARED", 1000)
    text = preview(administrator, {"field": "id", "min": 1500})
    assert 350 < int(re.search(r"About (\d+) of 2,000", text)[1]) < 650


def test_a_run_points_out_a_list_that_a_file_gave_as_one_value():
    values = ["Sweden, Norway", "Korea, Republic of"]
    set_up(THINGS, rule("R", "ann", criteria=[{"field": "Country", "any_of": values}]))
    assert (
        str(Criterion.objects.get()) == "Country is any of “Sweden, Norway”, “Korea, Republic of”"
    )
    (note,) = notes(assign())
    assert "has “Sweden, Norway” as one value" in note and owners() == {"3": "ann"}


def test_editing_a_rule_in_the_browser(page):
    set_up(THINGS, people={"ann": {}})
    page.goto("/assignment/rule/add/")
    page.locator("[name=name]").fill("Nordics")
    page.locator("[name=object_type]").select_option(label="Thing")
    page.locator("[name=criteria-0-field]").fill("Country")
    page.locator("[name=criteria-0-any_of]").fill("Sweden, Norway")
    page.get_by_text("3 of 5 Thing records match").wait_for()
    page.get_by_text("Choose from the records").first.click()
    page.get_by_label("<b>Peru").check()
    page.get_by_text("4 of 5 Thing records match").wait_for()
    with page.expect_navigation():
        page.locator("[name=_save]").click()
    assert Rule.objects.get().criteria.get().any_of == ["Sweden", "Norway", "<b>Peru"]
