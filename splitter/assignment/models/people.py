from datetime import date
from typing import Any

from auditlog.registry import auditlog
from django.db import models
from django.db.models import F, OuterRef, Q, Subquery, Value
from django.db.models.functions import Coalesce, Concat
from django.db.models.signals import pre_delete, pre_save
from django.dispatch import receiver

from console.kit.files.text import fold
from splitter.links import edits
from splitter.records.models import ObjectType

PRESENCE = {fold(name): name for name in ("active", "away_from", "away_to")}
"""The fields that say who is there, by folded name. Release 0.1.0 took such columns as skills."""


class Person(models.Model):
    key = models.CharField("id", max_length=255, unique=True, help_text="Rules and files use it.")
    name = models.CharField(max_length=255, blank=True, help_text="Default: none.")
    max_load = models.PositiveIntegerField(
        "maximum load",
        null=True,
        blank=True,
        help_text="The most records, of all types, that runs give this person. Default: no limit.",
    )
    active = models.BooleanField(
        default=True,
        help_text="Off: they have left, and the next run moves their records. Default: on.",
    )
    away_from = models.DateField(
        null=True,
        blank=True,
        help_text="The first day of an absence, during which they keep their records and get no "
        "new ones. Default: none.",
    )
    away_to = models.DateField(
        null=True, blank=True, help_text="Its last day. Default: until further notice."
    )
    skills = models.JSONField(
        default=dict,
        blank=True,
        help_text="One to a line, such as “Language: German; French”. Default: none.",
    )

    class Meta:
        verbose_name_plural = "people"
        ordering = ["key"]
        constraints = [
            models.CheckConstraint(
                condition=Q(away_to__gte=F("away_from")) | Q(away_to=None) | Q(away_from=None),
                name="absence_ends_after_it_starts",
                violation_error_message="The absence's last day is before its first.",
            )
        ]

    def __str__(self) -> str:
        return self.key


class FormerPerson(models.Model):
    """Keeps the id of a deleted person, for the reports of the runs that they had a part in."""

    id = models.BigIntegerField(primary_key=True, help_text="The number that the person had.")
    key = models.CharField(max_length=255)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.key} (deleted)"


@receiver(pre_delete, sender=Person)
def remember(instance: Person, **_: Any) -> None:
    FormerPerson.objects.update_or_create(pk=instance.pk, defaults={"key": instance.key})


@receiver(pre_save, sender=Person)
def tell_links(instance: Person, **_: Any) -> None:
    edits.note_one("people", instance.key)


def ids_of_everyone() -> dict[int, str]:
    """Gives each person's id by their number, also if they have been deleted."""
    former = {each.pk: str(each) for each in FormerPerson.objects.order_by("key")}
    return dict(Person.objects.values_list("pk", "key")) | former


def id_of(number: str) -> Coalesce:
    """Gives the same in a query, for the field that holds a person's number."""
    present = Person.objects.filter(pk=OuterRef(number)).values("key")
    former = FormerPerson.objects.filter(pk=OuterRef(number))
    marked = former.values(marked=Concat("key", Value(" (deleted)")))
    return Coalesce(Subquery(present), Subquery(marked), Value("(deleted)"))


def skills_of_everyone(name: str) -> list[str]:
    """Gives what each person who has the skill has written for it."""
    everyone = Person.objects.values_list("skills", flat=True)
    return [text for own in everyone for skill, text in own.items() if fold(skill) == fold(name)]


def away_on(day: date) -> Q:
    """Finds the people who are away on that day. An absence may be open at either end."""
    has_begun = Q(away_from=None) | Q(away_from__lte=day)
    goes_on = Q(away_to=None) | Q(away_to__gte=day)
    return ~Q(away_from=None, away_to=None) & has_begun & goes_on


class DefaultOwner(models.Model):
    object_type = models.OneToOneField(ObjectType, models.CASCADE, related_name="default_owner")
    person = models.ForeignKey(Person, models.PROTECT)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Default owner of {self.object_type}"


auditlog.register(Person)
auditlog.register(DefaultOwner)
