import pytest

from console.kit.refusal import Refusal
from splitter.assignment.models import Person, Rule
from splitter.records import where
from splitter.records.models import ObjectType, Record
from tests.splitter.assignment.support import assign, owners, rule, set_up, start, totals
from tests.support.work import exported, load, work

pytestmark = pytest.mark.django_db

THINGS = """id,name,Country,Amount,At,zip
1,Kite,France,5000,2026-01-31 23:00,01730
2,Lark,GERMANY,900.50,2026-02-01 00:00,1730
3,[x],,,,
"""
MANY = "id\n" + "\n".join(map(str, range(60)))


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        ({"field": "country", "any_of": ["germany", "Spain"]}, "2"),
        ({"field": "Country", "none_of": ["France"]}, "23"),
        ({"field": "Amount", "min": 5000}, "1"),
        ({"field": "Amount", "min": 900, "max": "1,000"}, "2"),
        ({"field": "Amount", "any_of": ["900.5"]}, "2"),
        ({"field": "At", "max": "2026-01-31"}, "1"),
        ({"field": "At", "any_of": ["2026-02-01"]}, "2"),
        ({"field": "zip", "any_of": ["01730"]}, "1"),
        ({"field": "id", "min": 2, "max": 10}, "23"),
        ({"field": "name", "pattern": "k?t*"}, "1"),
        ({"field": "name", "pattern": "[x]"}, "3"),
        ({"field": "Country", "skill": "country"}, "2"),
        ({"skill": "Level", "min": 9}, "123"),
        ({"skill": "Country", "none_of": ["Spain"]}, ""),
        ({"skill": "Unheard of", "any_of": ["x"]}, ""),
    ],
)
def test_a_criterion(criterion, expected):
    people = {"ana": {"skills": {"Country": "Spain, Germany", "Level": 10}}}
    set_up(THINGS, rule("R", "ana", criteria=[criterion]), people=people)
    assign()
    assert "".join(sorted(owners())) == expected


@pytest.mark.parametrize(
    ("assignee_filter", "minimum", "expected"),
    [
        ("all_above_minimum", 7, "b c"),
        ("all_above_minimum", 99, None),
        ("at_least_best", 7, "b c"),
        ("at_least_best", 99, "b"),
        ("one_best", 0, "b"),
        ("one_best", 99, None),
    ],
)
def test_the_filters(assignee_filter, minimum, expected):
    candidates = ["a", {"person": "b", "score": 9}, {"person": "c", "score": 4}]
    bonus = [{"field": "id", "any_of": ["1"], "required": False, "score": 2}]
    options = {"assignee_filter": assignee_filter, "minimum_score": minimum, "score": 1}
    set_up("id\n1", rule("R", *candidates, criteria=bonus, **options))
    assign()
    assert owners().get("1") == expected
    assert {row["score"] for row in exported("assignments")} <= {12, 7}


def test_one_at_random_is_spread_and_reproducible():
    set_up(MANY, rule("R", "a", "b", "c", assignee_filter="one_random"))
    report = assign(reporting_mode=True, chunk_size=7)
    assign()
    assert owners() == owners(report)
    assert min(totals().values()) > 10


def test_ties_go_to_the_assignee_then_the_lower_load_then_the_id():
    set_up("id\n1\n2\n3\n4", rule("R", "b", "a", assignee_filter="one_best"))
    load("assignments", "object_type,id,person\nThing,1,b\nThing,2,b")
    assign(where="id < 4")
    assert owners() == {"1": "b", "2": "b", "3": "a"}
    assign()
    assert owners()["4"] == "a"


def test_workload_weighs_in():
    best = {"person": "a", "score": 10}
    set_up(MANY, rule("R", best, "b", assignee_filter="one_best", workload_weight=1))
    assign()
    assert totals() == {"a": 35, "b": 25}
    assert assign().counters()["changed"] == 0


def test_all_passing_rules_count_unless_an_exclusive_one_passes():
    only = [{"field": "id", "any_of": ["2"]}]
    set_up(
        THINGS,
        rule("Low", "a", sequence=1),
        rule("High", "b", sequence=2, score=5),
        rule("Empty", sequence=3, exclusive=True),
        rule("First", "c", sequence=4, exclusive=True, criteria=only),
        rule("Second", "d", sequence=5, exclusive=True, criteria=only),
    )
    assign()
    assert owners() == {"1": "b a", "2": "c", "3": "b a"}


def test_only_active_rules_of_the_group_count():
    set_up(
        "id\n1",
        rule("Past", "a", active_to="2001-01-01", group="G"),
        rule("Future", "b", active_from="2999-01-01", group="G"),
        rule("Now", "c", group="G"),
        rule("Other", "d"),
    )
    assign(rule_group="g")
    assert owners() == {"1": "c"}
    assign()
    assert owners() == {"1": "c d"}


def test_manual_assignments_and_locked_records_are_kept_and_the_rest_removed():
    set_up(
        "id,locked\n1,\n2,\n3,\n4,yes", rule("R", "new"), people={"old": {}}, default_owner="desk"
    )
    load(
        "assignments",
        "id,person,primary,manual\n1,old,yes,\n2,old,,yes\n3,old,yes,yes\n4,old,yes,",
        set={"object_type": "Thing"},
    )
    assert assign().counters() == {"assigned": 3, "changed": 3, "locked": 1, "unassigned": 0}
    assert owners() == {"1": "new", "2": "new old", "3": "old new", "4": "old"}
    Rule.objects.all().delete()
    assign()
    assert owners() == {"1": "desk", "2": "old", "3": "old", "4": "old"}
    assert all(row["primary"] for row in exported("assignments"))


def test_the_unassigned_are_counted_with_their_reason():
    set_up(
        THINGS,
        rule("Full", "full", criteria=[{"field": "id", "any_of": ["1"]}]),
        rule("Strict", "a", minimum_score=5, criteria=[{"field": "id", "any_of": ["2"]}]),
        people={"full": {"max_load": 0}},
    )
    counters = assign().counters()
    assert {name: count for name, count in counters.items() if "unassigned" in name} == {
        "unassigned": 3,
        "unassigned_candidates_at_maximum_load": 1,
        "unassigned_no_candidate_qualifies": 1,
        "unassigned_no_rule_passes": 1,
    }


def test_a_run_keeps_the_rules_that_it_started_with():
    set_up(THINGS, rule("R", "a", "leaver"))
    run = start()
    Rule.objects.all().delete()
    Person.objects.get(key="leaver").delete()
    assert (work(run).state, totals()) == ("succeeded", {"a": 3})


def test_a_rule_written_before_the_import_is_checked_at_the_start():
    set_up("id\n1", rule("R", "a", criteria=[{"field": "Contry", "any_of": ["x"]}]))
    load("records", THINGS, set={"object_type": "Thing"})
    with pytest.raises(Refusal, match=r"rule “R”.*Did you mean “Country”"):
        start()


def test_a_records_page_says_why(client_in):
    large = [{"field": "Amount", "min": 6000}]
    set_up(
        THINGS,
        rule("Large", "a", criteria=large),
        rule("Rest", "b", {"person": "c", "score": 3}, assignee_filter="one_best"),
        people={"c": {"max_load": 0}},
    )
    run = assign()
    text = client_in("Viewer").get(f"/records/record/{Record.objects.get(key='1').pk}/change/").text
    for expected in (
        "By the rule “Rest”",
        "Amount is at least 6000 (it is 5000)",
        "scores 3: at maximum load",
        f"Last changed by run {run.pk}",
        "A run would change nothing",
    ):
        assert expected in text


def test_assigning_by_hand(client_in):
    set_up("id\n1", rule("R", "a"), people={"boss": {}})
    assign()
    operator, url = client_in("Operator"), f"/records/{Record.objects.get().pk}/assign/"
    boss = {"person": Person.objects.get(key="boss").pk}
    operator.post(url, {**boss, "primary": "on"})
    assert (assign().counters()["changed"], owners()) == (0, {"1": "boss a"})
    operator.post(url, {**boss, "remove": ""})
    assert [(row["person"], row["primary"]) for row in exported("assignments")] == [("a", True)]


def test_a_decimal_comma_does_not_split_a_skill():
    people = {"low": {"skills": {"Rating": "2,5"}}, "high": {"skills": {"Rating": "4,5"}}}
    set_up("id\n1", rule("R", *people, criteria=[{"skill": "Rating", "min": 4}]), people=people)
    assign()
    assert owners() == {"1": "high"}


@pytest.mark.parametrize("limit", ["100,000", "100000", "100.000,00", "$100,000", "100 000"])
def test_on_a_text_field_a_limit_that_reads_as_a_number_is_one(limit):
    records = 'id,Sales\n1,9580.45\n2,250000\n3,unknown\n4,"1,200,000"\n5,"100000,5"'
    load("records", records, set={"object_type": "Thing"}, type={"Sales": "text"})
    set_up("id\n1", rule("R", "a", criteria=[{"field": "Sales", "min": limit}]))
    by_clause = where.select(ObjectType.objects.get(), f"Sales >= '{limit}'")
    assign()
    assert sorted(owners()) == sorted(each.key for each in by_clause) == ["2", "4", "5"]
