from typing import Any

from django.contrib import admin
from django.db.models import OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce
from django.http import HttpRequest

from console.kit.files.export import Export
from console.kit.ui.columns import number
from console.kit.ui.screens import Screen
from splitter.assignment.forms import PersonForm
from splitter.assignment.kinds import export_people
from splitter.assignment.models import Load, Person


@admin.register(Person)
class PersonScreen(Screen):
    form = PersonForm
    list_display = ["key", "name", "load", "max_load", "skill_list"]
    list_filter = [("max_load", admin.EmptyFieldListFilter)]
    search_fields = ["key", "name", "skills"]
    ordering = ["key"]
    import_kind = "people"
    when_empty = "There are no people. Add one, or import a file of them."
    load = number("load", "Load")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Person]:
        loads = (
            Load.objects.filter(person=OuterRef("pk")).values("person").annotate(sum=Sum("amount"))
        )
        return (
            super().get_queryset(request).annotate(load=Coalesce(Subquery(loads.values("sum")), 0))
        )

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

    @admin.display(description="Skills")
    def skill_list(self, person: Person) -> str:
        return ", ".join(f"{name}: {text}" for name, text in person.skills.items())
