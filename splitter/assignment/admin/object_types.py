from typing import Any

from django.contrib import admin
from django.db import transaction
from django.db.models import Func, OuterRef, QuerySet, Subquery
from django.http import HttpRequest

from console.kit.refusal import some
from console.kit.ui.columns import number
from console.kit.ui.screens import Screen, delete_in_batches
from splitter.assignment.forms import ObjectTypeForm
from splitter.records.admin import AttributeInline
from splitter.records.models import ObjectType, Record


@admin.register(ObjectType)
class ObjectTypeScreen(Screen):
    form = ObjectTypeForm
    list_display = ["name", "record_count", "owner", "attribute_list"]
    list_filter = [("default_owner__person", admin.RelatedOnlyFieldListFilter)]
    search_fields = ["name", "attributes__name"]
    inlines = [AttributeInline]
    actions = None
    when_empty = "There are no object types. Importing records creates them, or add one here."
    record_count = number("record_count", "Records")

    def get_queryset(self, request: HttpRequest) -> QuerySet[ObjectType]:
        records = Record.objects.filter(object_type=OuterRef("pk"))
        count = Subquery(records.values(count=Func("object_type", function="count")))
        types = ObjectType.objects.select_related("default_owner__person")
        return types.prefetch_related("attributes").annotate(record_count=count)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        editable = obj is None or self.has_change_permission(request, obj)
        return ["name", "default_owner" if editable else "owner"]

    def get_deleted_objects(self, types: Any, request: HttpRequest) -> Any:
        """Counts, since the admin would list every record."""
        counts = {
            "records, with their assignments": sum(each.record_count for each in types),
            "assignment rules": sum(each.rules.count() for each in types),
        }
        needed = {"records": "records.delete_record", "assignment rules": "assignment.delete_rule"}
        lacking = {
            name for name, permission in needed.items() if not request.user.has_perm(permission)
        }
        return [str(each) for each in types], counts, lacking, []

    @transaction.atomic
    def delete_model(self, request: HttpRequest, obj: ObjectType) -> None:
        delete_in_batches(obj.records.all())
        obj.delete()

    @admin.display(description="Default owner", ordering="default_owner__person__key")
    def owner(self, object_type: ObjectType) -> str | None:
        owner = getattr(object_type, "default_owner", None)
        return owner and owner.person.key

    @admin.display(description="Attributes")
    def attribute_list(self, object_type: ObjectType) -> str:
        return some([each.name for each in object_type.attributes.all()], 8)
