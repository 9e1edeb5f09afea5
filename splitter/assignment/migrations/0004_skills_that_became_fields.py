"""Files used to turn the columns `active`, `away_from` and `away_to` into skills.

Such a skill becomes the field only where it plainly meant the same, for everyone. Otherwise it
stays a skill, and the rules that test it choose the people that they chose before.
"""

import re
from datetime import date
from typing import Any

from django.db import migrations
from django.db.models import F

YES = {"true", "t", "yes", "y", "on", "1", "x"}
NO = {"false", "f", "no", "n", "off", "0"}


def fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def word_of(person: Any, skill: str) -> str:
    texts = [text for name, text in person.skills.items() if fold(name) == skill]
    return texts[0].strip().casefold() if texts else ""


def forget(person: Any, *skills: str) -> None:
    person.skills = {name: text for name, text in person.skills.items() if fold(name) not in skills}


def only_rules_out_the_inactive(criterion: Any, words: set[str]) -> bool:
    """Says whether a criterion does just what the field now does for every rule."""
    if criterion.field or criterion.min or criterion.max or criterion.pattern:
        return False
    any_of = {text.casefold() for text in criterion.any_of}
    none_of = {text.casefold() for text in criterion.none_of}
    passing = {word for word in words if word not in none_of and (word in any_of or not any_of)}
    return criterion.required and any_of <= YES and none_of <= NO and passing == words - NO


def move_active(apps: Any, schema_editor: Any) -> None:
    Person, Rule = apps.get_model("assignment", "Person"), apps.get_model("assignment", "Rule")
    people = list(Person.objects.all())
    words = {word_of(person, "active") for person in people}
    criteria = apps.get_model("assignment", "Criterion").objects.all()
    tests = [each for each in criteria if fold(each.skill) == "active"]
    if not any(words) or not words <= {*YES, *NO, ""}:
        return
    if not all(only_rules_out_the_inactive(each, words) for each in tests):
        return
    for person in people:
        person.active = word_of(person, "active") not in NO
        forget(person, "active")
    Person.objects.bulk_update(people, ["active", "skills"], batch_size=1000)
    for criterion in tests:
        Rule.objects.filter(pk=criterion.rule_id).update(score=F("score") + criterion.score)
        criterion.delete()


def move_absences(apps: Any, schema_editor: Any) -> None:
    Person = apps.get_model("assignment", "Person")
    skills = ["awayfrom", "awayto"]
    tested = apps.get_model("assignment", "Criterion").objects.values_list("skill", flat=True)
    if any(fold(skill) in skills for skill in tested):
        return
    people = [each for each in Person.objects.all() if any(word_of(each, s) for s in skills)]
    for person in people:
        words = [word_of(person, skill) for skill in skills]
        try:
            first, last = (date.fromisoformat(word) if word else None for word in words)
        except ValueError:
            return
        if first and last and last < first:
            return
        person.away_from, person.away_to = first, last
        forget(person, *skills)
    Person.objects.bulk_update(people, ["away_from", "away_to", "skills"], batch_size=1000)


class Migration(migrations.Migration):
    dependencies = [("assignment", "0003_absence_and_outcomes")]
    operations = [migrations.RunPython(move_active), migrations.RunPython(move_absences)]
