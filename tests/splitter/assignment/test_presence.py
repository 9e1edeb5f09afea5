"""People who have left, or are away."""

from datetime import date, timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from console.kit.config import config_file
from console.kit.files.export import write_csv
from console.kit.refusal import Refusal
from splitter.assignment.models import Criterion, Person, Rule
from splitter.assignment.rules.decision import Decision, Filter, Loads, Seat
from splitter.assignment.rules.scoring import Offer
from splitter.assignment.rules.scoring import Rule as FrozenRule
from splitter.engine.runs.summary import notes
from splitter.engine.start import undo_run
from splitter.imports import kind_registry
from splitter.records.models import Record
from tests.splitter.assignment.support import assign, owners, rule, set_up, start, totals
from tests.support.work import assert_invariants, load, work

pytestmark = pytest.mark.django_db

SIX = "id\n1\n2\n3\n4\n5\n6"
EVENLY = rule("R", everyone=True, assignee_filter="one_best")
MIGRATION = import_module("splitter.assignment.migrations.0004_skills_that_became_fields")


def change(person, **fields):
    config_file.apply({"people": [{"id": person, **fields}]})


def test_a_file_says_who_is_inactive():
    set_up(SIX, EVENLY)
    load("people", "id,name,active,Country\nann,Ann,false,DE\nbob,Bob,true,DE\ncy,Cy,,DE")
    assign()
    assert totals() == {"bob": 3, "cy": 3}
    assert Person.objects.get(key="ann").skills == {"Country": "DE"}


def test_the_records_of_someone_who_has_left_move_unless_they_are_locked(client_in):
    set_up("id,locked\n1,\n2,\n3,yes", EVENLY, people={"ann": {}, "bob": {}})
    held = "id,person,manual\n1,ann,\n2,ann,yes\n3,ann,"
    load("assignments", held, set={"object_type": "Thing"})
    change("ann", active=False)
    run = assign()
    assert owners() == {"1": "bob", "2": "bob", "3": "ann"}

    record, operator = Record.objects.get(key="1").pk, client_in("Operator")
    ann = {"person": Person.objects.get(key="ann").pk}
    page = operator.post(f"/records/{record}/assign/", ann, follow=True).text
    assert "ann is inactive" in page and "scores 0: inactive" in page
    work(undo_run(run))
    assert totals() == {"ann": 3}
    assert_invariants()


@pytest.mark.parametrize(
    ("first", "last", "is_away"),
    [(0, 0, True), (-3, None, True), (None, 3, True), (1, 5, False), (-5, -1, False)],
)
def test_someone_who_is_away_keeps_their_records_and_gets_no_others(
    first, last, is_away, administrator
):
    best = rule("R", {"person": "ann", "score": 9}, "bob", assignee_filter="one_best")
    set_up("id\n1", best)
    assign()
    days = {"away_from": first, "away_to": last}
    today = timezone.localdate()
    change("ann", **{name: today + timedelta(n) for name, n in days.items() if n is not None})
    load("records", "object_type,id\nThing,2")
    assign()
    assert owners() == {"1": "ann", "2": "bob" if is_away else "ann"}
    listed = administrator.get("/assignment/person/?presence=away").context["cl"].result_list
    assert [each.key for each in listed] == ["ann"] * is_away


def test_a_run_says_why_nobody_is_there():
    people = {"ann": {"active": False}, "desk": {"away_from": "2001-01-01"}}
    set_up("id\n1", rule("R", "ann"), people=people, default_owner="desk")
    run = assign()
    assert run.counters()["unassigned_candidates_inactive_or_away"] == 1
    assert notes(run) == ["The default owner of Thing, desk, is away."]


people = st.frozensets(st.integers(1, 4))


@settings(max_examples=200)
@given(
    st.lists(st.tuples(people, st.sampled_from(Filter), st.booleans()), max_size=3),
    st.dictionaries(st.integers(1, 4), st.booleans()),
    people,
    people,
)
def test_no_decision_gives_a_record_to_someone_who_is_not_there(rules, held, inactive, away):
    offers = [
        Offer(
            FrozenRule(n, f"R{n}", 0, 2, exclusive, how, 0, {}),
            {person: person for person in sorted(candidates, reverse=True)},
        )
        for n, (candidates, how, exclusive) in enumerate(rules)
    ]
    loads = Loads({n: str(n) for n in range(1, 5)}, inactive=inactive, away=away)
    current = tuple(Seat(person, manual=manual) for person, manual in sorted(held.items()))
    seats, _ = Decision("1", current, loads).make(offers, default_owner=1)
    chosen = {seat.person for seat in seats}
    assert not chosen & inactive and chosen & away <= held.keys()
    assert Decision("1", seats, loads).make(offers, default_owner=1)[0] == seats


@pytest.mark.parametrize("how", [Filter.ONE_BEST, Filter.ONE_RANDOM])
def test_a_holder_stays_without_a_look_at_the_others_loads(how):
    offer = Offer(FrozenRule(7, "R", 0, 0, False, how, 1, {}), {1: 9, 2: 9, 3: 0})
    loads = Loads({1: "a", 2: "b", 3: "c"}, caps={1: 5, 2: 5})
    decision = Decision("1", (Seat(3, rule="R", rule_ids=(7,)),), loads)
    assert decision.pick(offer) == [3] and decision.is_general


def migrate(criteria, **skills):
    everyone = {name: {"skills": own} for name, own in skills.items()}
    set_up(SIX, rule("R", everyone=True, criteria=criteria), people=everyone)
    MIGRATION.move_active(apps, None)
    MIGRATION.move_absences(apps, None)
    return {each.key: (each.active, each.skills) for each in Person.objects.all()}


def test_a_skill_that_meant_active_becomes_the_field():
    stand_in = [{"skill": "Active", "any_of": ["yes"], "score": 4}]
    found = migrate(stand_in, ann={"Active": "No", "Zip": "1"}, bob={"active": "yes"})
    assert found == {"ann": (False, {"Zip": "1"}), "bob": (True, {})}
    assert (Criterion.objects.count(), Rule.objects.get().score) == (0, 4)


@pytest.mark.parametrize(
    ("criteria", "bob", "chosen"),
    [
        ([], {"active": "in Europe"}, {"ann", "bob"}),
        ([{"skill": "active", "any_of": ["no"]}], {"active": "yes"}, {"ann"}),
        ([{"skill": "active", "any_of": ["yes"]}], {}, set()),
        ([{"skill": "active", "any_of": ["yes"], "required": False}], {}, {"ann", "bob"}),
    ],
)
def test_any_other_skill_of_that_name_stays_a_skill(criteria, bob, chosen):
    found = migrate(criteria, ann={"active": "no"}, bob=bob)
    assert found == {"ann": (True, {"active": "no"}), "bob": (True, bob)}
    assign()
    assert set(totals()) == chosen
    file = b"".join(write_csv(kind_registry.find("people").export(None, {})))
    assert b"active (skill)" in file and load("people", file).unchanged == 2


def test_skills_that_meant_an_absence_become_the_fields():
    assert migrate([], ann={"Away From": "2026-03-02"}) == {"ann": (True, {})}
    assert Person.objects.get().away_from == date(2026, 3, 2)


ONLY_THE_ACTIVE = [{"skill": "active", "any_of": ["yes"]}]


def test_a_file_cannot_bypass_a_skill_that_a_rule_still_tests():
    migrate(ONLY_THE_ACTIVE, ann={"active": "yes"}, bob={"active": "no"}, desk={})
    with pytest.raises(Refusal, match=r"Head the column “active \(skill\)”"):
        load("people", "id,Active\nann,no\nbob,yes")
    load("people", "id,active (skill)\nann,no\nbob,yes")
    assign()
    assert totals() == {"bob": 6}


def test_a_rule_cannot_test_a_skill_that_became_the_field():
    migrate(ONLY_THE_ACTIVE, ann={"active": "yes"}, bob={"active": "no"})
    with pytest.raises(Refusal, match="Remove this criterion"):
        config_file.apply({"assignment_rules": [rule("R", criteria=ONLY_THE_ACTIVE)]})
    assign()
    assert totals() == {"ann": 6}


def test_whatever_gives_records_to_someone_inactive_says_so():
    note = ["Inactive people got records: ann. The next assignment run moves them."]
    set_up(SIX, EVENLY, people={"ann": {}, "bob": {}})
    requested = start()
    change("ann", active=False)
    assert notes(work(requested)) == note
    run = assign()
    assert (notes(run), totals()) == ([], {"bob": 6})
    assert notes(work(undo_run(run))) == note
    assert load("assignments", "object_type,id,person\nThing,1,ann").notes == note
