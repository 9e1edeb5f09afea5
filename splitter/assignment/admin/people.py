from typing import Any

from django.contrib import admin
from django.db.models import Case, OuterRef, QuerySet, Subquery, Sum, Value, When
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from django.utils import timezone

from console.kit.files.export import Export
from console.kit.ui.columns import number
from console.kit.ui.screens import Screen
from console.kit.ui.status import Status
from splitter.assignment.files.people_file import export_people
from splitter.assignment.forms import PersonForm
from splitter.assignment.models import Load, Person
from splitter.assignment.models.people import away_on


class Presence(Status):
    PRESENT = "present", "good", "Present"
    AWAY = "away", "idle", "Away"
    INACTIVE = "inactive", "off", "Inactive"


class PresenceFilter(admin.SimpleListFilter):
    title = "today"
    parameter_name = "presence"

    def lookups(self, request: HttpRequest, screen: Any) -> Any:
        return Presence.choices

    def queryset(self, request: HttpRequest, people: QuerySet[Any]) -> QuerySet[Any]:
        return people.filter(presence=self.value()) if self.value() in Presence.values else people


@admin.register(Person)
class PersonScreen(Screen):
    form = PersonForm
    list_display = ["key", "name", "presence", "load", "max_load", "skill_list"]
    list_filter = [PresenceFilter, ("max_load", admin.EmptyFieldListFilter)]
    search_fields = ["key", "name", "skills"]
    ordering = ["key"]
    import_kind = "people"
    when_empty = "There are no people. Add one, or import a file of them."
    load = number("load", "Load")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Person]:
        loads = (
            Load.objects.filter(person=OuterRef("pk")).values("person").annotate(sum=Sum("amount"))
        )
        presence = Case(
            When(active=False, then=Value(Presence.INACTIVE.value)),
            When(away_on(timezone.localdate()), then=Value(Presence.AWAY.value)),
            default=Value(Presence.PRESENT.value),
        )
        people = super().get_queryset(request)
        return people.annotate(load=Coalesce(Subquery(loads.values("sum")), 0), presence=presence)

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_people(rows)

    def get_deleted_objects(self, people: Any, request: HttpRequest) -> Any:
        """Protects a person who has records.

        Deleting an assignee would leave records with no owner, and nobody would notice.
        """
        if holders := [
            f"The {each.load:,} records that {each} holds" for each in people if each.load
        ]:
            return [], {}, set(), holders
        return super().get_deleted_objects(people, request)

    def effects_of_deleting(self, people: Any) -> list[str]:
        return [
            "Reports of earlier runs keep the id. An undo no longer gives them their records back."
        ]

    @admin.display(description="Today", ordering="presence")
    def presence(self, person: Any) -> str:
        return Presence(person.presence).badge

    @admin.display(description="Skills")
    def skill_list(self, person: Person) -> str:
        return ", ".join(f"{name}: {text}" for name, text in person.skills.items())
