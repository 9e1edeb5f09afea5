"""Copies the rules and people into a run, so that later edits do not reach it."""

from django.db.models import Q
from django.utils import timezone

from console.kit.config.section import within
from console.kit.files.cells import Type
from console.kit.files.text import fold
from console.kit.refusal import quote, unknown
from splitter.assignment import held_values
from splitter.assignment.frozen import AssignmentTarget
from splitter.assignment.models import DefaultOwner, Person
from splitter.assignment.models.people import away_on
from splitter.assignment.rules.scoring import Rulebook
from splitter.assignment.rules.specs import PersonSpec, RuleSpec
from splitter.records.models import ObjectType

PLAIN = ["id", "name", "score", "minimum_score", "exclusive", "assignee_filter", "everyone"]


def freeze_rules(object_type: ObjectType, group: str = "") -> list[RuleSpec]:
    today = timezone.localdate()
    rules = object_type.rules.filter(
        Q(active_from=None) | Q(active_from__lte=today), Q(active_to=None) | Q(active_to__gte=today)
    )
    if group:
        if not object_type.rules.filter(group__iexact=group).exists():
            groups = object_type.rules.exclude(group="").values_list("group", flat=True)
            raise unknown("rule group", group, groups, "rule_group")
        rules = rules.filter(group__iexact=group)
    fields = object_type.fields()
    # With no records yet there are no attributes to check the criteria against, and no work.
    known = fields if object_type.records.exists() else None
    frozen = []
    for rule in rules.prefetch_related("criteria", "candidates"):
        with within(f"rule {quote(rule.name)}"):
            spec = RuleSpec(
                **{name: getattr(rule, name) for name in PLAIN},
                workload_weight=float(rule.workload_weight),
                criteria=[each.freeze(known) for each in rule.criteria.all()],
                candidates=[(each.person_id, each.score) for each in rule.candidates.all()],
            )
        frozen.append(spec)
    return frozen


def default_owner_of(object_type: ObjectType) -> int | None:
    owners = DefaultOwner.objects.filter(object_type=object_type)
    return owners.values_list("person", flat=True).first()


def freeze_people(rules: list[RuleSpec]) -> list[PersonSpec]:
    """Copies everyone, with only the skills that these rules ask about."""
    asked = {fold(spec.skill) for rule in rules for spec in rule.criteria}
    away = set(Person.objects.filter(away_on(timezone.localdate())).values_list("pk", flat=True))
    return [
        PersonSpec(
            id=person.pk,
            key=person.key,
            max_load=person.max_load,
            skills={name: text for name, text in person.skills.items() if fold(name) in asked},
            active=person.active,
            away=person.pk in away,
        )
        for person in Person.objects.all()
    ]


def doubts(target: AssignmentTarget, people: list[PersonSpec]) -> list[str]:
    """Lists the settings that are allowed, but are probably not what was meant."""
    found = [] if target.rules else [f"No assignment rule is active for {target.name}."]
    held = {fold(name) for person in people for name in person.skills}
    for person in people:
        if person.id == target.default_owner and (person.away or not person.active):
            state = "away" if person.active else "inactive"
            found.append(f"The default owner of {target.name}, {person.key}, is {state}.")
    for rule in target.rules:
        if not (rule.everyone or rule.candidates):
            found.append(f"The rule {quote(rule.name)} has no candidates.")
        found += [
            f"Nobody has the skill {quote(spec.skill)} of the rule {quote(rule.name)}."
            for spec in rule.criteria
            if spec.skill and fold(spec.skill) not in held
        ]
        found += [
            f"The rule {quote(rule.name)} has {quote(value)} as one value, which no record has. "
            "If it is several, list them separately."
            for spec in rule.criteria
            for value in spec.any_of + spec.none_of
            if spec.key and spec.type == Type.TEXT and held_values.parts(target.id, spec.key, value)
        ]
    rulebook = Rulebook(target.rules, None, people, timezone.get_default_timezone())
    for scored in rulebook.rules:
        found += [
            f"Nobody meets this criterion of the rule {quote(scored.name)}: {each.spec.text}."
            for each in scored.criteria
            if each.place is None and each.skill in held and not rulebook.meets(each, [])
        ]
    return found
