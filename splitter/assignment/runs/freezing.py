"""Copies the rules and people into a run, so that later edits do not reach it."""

from django.db.models import Q
from django.utils import timezone

from console.kit.config.section import within
from console.kit.files.text import fold
from console.kit.refusal import quote, unknown
from splitter.assignment.frozen import AssignmentTarget
from splitter.assignment.models import DefaultOwner, Person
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
    return [
        PersonSpec(
            pk, key, most, {name: text for name, text in skills.items() if fold(name) in asked}
        )
        for pk, key, most, skills in Person.objects.values_list("id", "key", "max_load", "skills")
    ]


def doubts(target: AssignmentTarget, people: list[PersonSpec]) -> list[str]:
    """Lists the settings that are allowed, but are probably not what was meant."""
    found = [] if target.rules else [f"No assignment rule is active for {target.name}."]
    held = {fold(name) for person in people for name in person.skills}
    for rule in target.rules:
        if not (rule.everyone or rule.candidates):
            found.append(f"The rule {quote(rule.name)} has no candidates.")
        found += [
            f"Nobody has the skill {quote(spec.skill)} of the rule {quote(rule.name)}."
            for spec in rule.criteria
            if spec.skill and fold(spec.skill) not in held
        ]
    return found
