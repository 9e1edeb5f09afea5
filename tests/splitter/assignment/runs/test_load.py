import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from console.kit import sql
from console.kit.config import config_file
from splitter.assignment.models import Candidate, Criterion, DefaultOwner, Person, Rule
from splitter.assignment.rules.decision import Decision, Filter
from splitter.engine.runs.summary import notes
from splitter.records.models import ObjectType
from tests.splitter.assignment.support import assign, owners, rule, set_up, start, totals
from tests.support.cluster import wait_for
from tests.support.work import assert_invariants, configure, exported

TERRITORIES = "id,side\n" + "\n".join(f"{n},{'east' if n < 6 else 'west'}" for n in range(12))


def side(name):
    return [{"field": "side", "any_of": [name]}]


def test_a_cap_of_three_four_records_and_three_workers_give_three(cluster):
    cluster.start(a=1, b=1, c=1)
    configure(threshold=0, minimum=1, a=1, b=1, c=1)
    set_up("id\n1\n2\n3\n4", rule("R", "p"), people={"p": {"max_load": 3}})
    run = wait_for(start())
    assert (run.counters()["unassigned"], totals()) == (1, {"p": 3})


def test_caps_hold_when_many_small_chunks_race(cluster):
    cluster.start(a=4)
    configure(threshold=0, minimum=1, a=4)
    people = {name: {"max_load": 37} for name in "pqr"}
    records = "id\n" + "\n".join(map(str, range(200)))
    set_up(
        records,
        rule("R", *people, assignee_filter="one_random"),
        people=people,
        default_owner="desk",
    )
    report = wait_for(start(chunk_size=3, reporting_mode=True))
    run = wait_for(start(chunk_size=3))
    assert totals() == totals(report) == {"p": 37, "q": 37, "r": 37, "desk": 89}
    assert not run.events.filter(message__contains="deadlock").exists()
    assert_invariants()


@pytest.mark.parametrize("both_still_qualify", [False, True])
def test_two_people_at_their_caps_are_swapped_by_one_run(db, both_still_qualify):
    def territories(east, west):
        return [
            rule(
                name,
                {"person": first, "score": 1},
                *[second] * both_still_qualify,
                criteria=side(name),
                assignee_filter="one_best",
            )
            for name, first, second in [("east", east, west), ("west", west, east)]
        ]

    set_up(TERRITORIES, *territories("p", "q"), people={"p": {"max_load": 6}, "q": {"max_load": 6}})
    assign()
    config_file.apply({"assignment_rules": territories("q", "p")})
    swapped = {str(n): "q" if n < 6 else "p" for n in range(12)}
    assert owners(assign(chunk_size=2, reporting_mode=True)) == swapped
    run = assign(chunk_size=2)
    assert (owners(), run.total, run.counters()["changed"]) == (swapped, 12, 12)


def test_a_lowered_cap_sheds_records(db):
    set_up(TERRITORIES, rule("R", "p"), default_owner="desk")
    assign()
    config_file.apply({"people": [{"id": "p", "max_load": 5}]})
    assign(chunk_size=2)
    assert totals() == {"p": 5, "desk": 7}


PEOPLE = st.sampled_from("pqrs")
RULES = st.lists(
    st.fixed_dictionaries(
        {
            "candidates": st.lists(
                st.fixed_dictionaries({"person": PEOPLE, "score": st.integers(0, 2)}),
                min_size=1,
                unique_by=lambda each: each["person"],
            ),
            "criteria": st.sampled_from([[], side("east"), side("west")]),
            "assignee_filter": st.sampled_from([each.value for each in Filter]),
            "minimum_score": st.integers(0, 2),
            "exclusive": st.booleans(),
            "workload_weight": st.sampled_from([0, 0, 1]),
        }
    ),
    min_size=3,
    max_size=3,
)


@pytest.fixture
def territories(db):
    set_up(TERRITORIES, people={name: {} for name in "pqrs"}, default_owner="p")


def store_rules(rules):
    """Not through the forms, which would take as long as the runs."""
    people, thing = dict(Person.objects.values_list("key", "pk")), ObjectType.objects.get().pk
    stored, candidates, criteria = [], [], []
    for pk, each in enumerate(rules, start=1):
        plain = {name: each[name] for name in each.keys() - {"candidates", "criteria"}}
        stored.append(Rule(pk=pk, name=f"R{pk}", object_type_id=thing, **plain))
        criteria += [Criterion(rule_id=pk, **one) for one in each["criteria"]]
        candidates += [
            Candidate(rule_id=pk, person_id=people[one["person"]], score=one["score"])
            for one in each["candidates"]
        ]
    sql.execute("DELETE FROM assignment_candidate; DELETE FROM assignment_criterion")
    sql.execute("DELETE FROM assignment_rule")
    for model, rows in {Rule: stored, Candidate: candidates, Criterion: criteria}.items():
        model.objects.bulk_create(rows)


@pytest.mark.long
@given(before=RULES, after=RULES, caps=st.dictionaries(PEOPLE, st.integers(0, 8)), owner=PEOPLE)
@settings(max_examples=30)
def test_after_any_change_of_rules_caps_hold_and_a_repeat_changes_nothing(
    territories, before, after, caps, owner
):
    with transaction.atomic():
        for name, cap in caps.items():
            Person.objects.filter(key=name).update(max_load=cap)
        DefaultOwner.objects.update(person=Person.objects.get(key=owner))
        store_rules(before)
        assign()
        store_rules(after)
        assign(chunk_size=5)
        rows = exported("assignments")
        assert all(totals(rows=rows)[name] <= cap for name, cap in caps.items())
        assert sorted(row["id"] for row in rows if row["primary"]) == sorted(owners(rows=rows))
        assert assign(chunk_size=3).counters()["changed"] == 0
        assert exported("assignments") == rows
        assert_invariants()
        transaction.set_rollback(True)


@pytest.mark.long
@given(before=RULES, after=RULES, owner=PEOPLE)
@settings(max_examples=12)
def test_records_that_are_decided_together_get_what_each_would_alone(
    territories, before, after, owner
):
    def outcome():
        with transaction.atomic():
            DefaultOwner.objects.update(person=Person.objects.get(key=owner))
            for rules in (before, after):
                # Where loads decide, the order of the records matters. These scores never tie.
                store_rules([without_ties(each) for each in rules])
                assign()
            rows = exported("assignments")
            transaction.set_rollback(True)
        return rows

    together = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Decision, "is_general", property(lambda _: False, lambda *_: None), False)
        assert outcome() == together


def without_ties(rule):
    scores = {"p": 1, "q": 10, "r": 100, "s": 1000}
    candidates = [{**each, "score": scores[each["person"]]} for each in rule["candidates"]]
    return {**rule, "candidates": candidates, "workload_weight": 0}


def test_a_swap_with_one_free_place_takes_no_more_queries_for_more_records(db):
    def queries(count):
        def rules(east, west):
            return [
                rule(
                    name,
                    {"person": first, "score": 1},
                    second,
                    criteria=side(name),
                    assignee_filter="one_best",
                )
                for name, first, second in [("east", east, west), ("west", west, east)]
            ]

        lines = [f"{n},{'east' if n < count else 'west'}" for n in range(2 * count)]
        people = {name: {"max_load": count + 1} for name in "pq"}
        with transaction.atomic():
            set_up("\n".join(["id,side", *lines]), *rules("p", "q"), people=people)
            assign()
            config_file.apply({"assignment_rules": rules("q", "p")})
            with CaptureQueriesContext(connection) as captured:
                run = assign()
            assert notes(run)[0].startswith(f"{2 * count} records of people with a maximum load")
            transaction.set_rollback(True)
        return sum("assignment_" in query["sql"] for query in captured)

    assert queries(10) == queries(100)
