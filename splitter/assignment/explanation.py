"""Why a record has its assignees, and what today's rules would do with it."""

from dataclasses import replace
from typing import Any

from django.utils import timezone

from console.kit.refusal import Refusal
from splitter.assignment import store
from splitter.assignment.models import Change
from splitter.assignment.rules.decision import Decision, Filter, Loads
from splitter.assignment.rules.scoring import Offer, Rule, Rulebook, Values
from splitter.assignment.runs import freezing
from splitter.engine.models import Run
from splitter.records.models import Record

MOST_CANDIDATES = 8
RUNS_SEARCHED = 200


def explain(record: Record) -> dict[str, Any]:
    found: dict[str, Any] = {
        "record": record,
        "assignments": record.assignments.select_related("person").order_by("-primary", "-score"),
        "last_run": _last_run(record),
    }
    try:
        rules = freezing.freeze_rules(record.object_type)
    except Refusal as refusal:
        return {**found, "problem": str(refusal)}
    owner, people = freezing.default_owner_of(record.object_type), freezing.freeze_people(rules)
    rulebook = Rulebook(rules, owner, people, timezone.get_default_timezone())
    ids = [record.pk]
    values = store.read_records(ids, rulebook.fields, lock=False)[0][3:]
    current = store.read_seats(ids).get(record.pk, ())
    loads = replace(Loads.without_limits(rulebook), caps=rulebook.caps, held=store.read_loads())
    decision, offers = Decision(record.key, current, loads), rulebook.offers(values)
    seats, reason = decision.make(offers, rulebook.default_owner)
    counted = {rule for seat in seats for rule in seat.rule_ids}
    offered = {offer.rule: offer for offer in offers}
    verdicts = [
        {
            "rule": rule,
            "counts": rule.id in counted,
            "passes": rule in offered and bool(decision.pick(offered[rule])),
            "criteria": _criteria(rulebook, rule, values),
            "candidates": _candidates(offered[rule], decision) if rule in offered else [],
        }
        for rule in rulebook.rules
    ]
    return {
        **found,
        "met": [each for each in verdicts if each["rule"] in offered],
        "missed": [each for each in verdicts if each["rule"] not in offered],
        "outcome": [(loads.names[seat.person], seat) for seat in seats],
        "settled": seats == current,
        "reason": reason and reason.replace("_", " "),
    }


def _last_run(record: Record) -> int | None:
    runs = Run.objects.filter(component_name__in=["assignment", "revert_assignment"], purged=False)
    recent = list(runs.values_list("pk", flat=True)[:RUNS_SEARCHED])
    changes = Change.objects.filter(record=record, run__in=recent).exclude(
        run__frozen__contains={"reporting": True}
    )
    return changes.order_by("-run_id").values_list("run", flat=True).first()


def _criteria(rulebook: Rulebook, rule: Rule, values: Values) -> list[dict[str, Any]]:
    return [
        {
            "text": each.spec.text,
            "met": bool(rulebook.meets(each, values)),
            "value": None if each.place is None else values[each.place] or "empty",
            "required": each.required,
            "score": each.score,
        }
        for each in rule.criteria
    ]


def _candidates(offer: Offer, decision: Decision) -> list[tuple[str, int, str]]:
    chosen = set(decision.pick(offer))

    def verdict(person: int) -> str:
        if person in chosen:
            return "chosen"
        if offer.scores[person] < offer.rule.minimum_score:
            return f"below the minimum of {offer.rule.minimum_score}"
        if person in decision.loads.inactive:
            return "inactive"
        if person in decision.loads.away and person not in decision.current:
            return "away"
        if not decision.may_have(person):
            return "at maximum load"
        return (
            "not drawn"
            if offer.rule.assignee_filter == Filter.ONE_RANDOM
            else "another ranks higher"
        )

    ordered = sorted(offer.scores, key=lambda person: person not in chosen)[:MOST_CANDIDATES]
    return [(decision.loads.names[each], offer.scores[each], verdict(each)) for each in ordered]
