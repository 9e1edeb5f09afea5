from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import Func, OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from unfold.forms import PaginationInlineFormSet

from console.kit.files.text import fold
from console.kit.names import require_a_tick
from console.kit.refusal import Refusal, quote, some
from console.kit.ui.columns import number
from console.kit.ui.known_by_name import KnownByNameScreen
from console.kit.ui.screens import delete_in_batches
from console.kit.wording import counted
from splitter.assignment.forms import ObjectTypeForm
from splitter.assignment.models import Criterion
from splitter.engine.models import Job
from splitter.links.models import Link
from splitter.records import where
from splitter.records.admin import AttributeInline
from splitter.records.models import Attribute, ObjectType, Record


class AttributeFormSet(PaginationInlineFormSet):
    def clean(self) -> None:
        """Refuses to delete an attribute that is in use, and asks before it erases values."""
        super().clean()
        doomed = [form.instance for form in self.initial_forms if self._should_delete_form(form)]
        for attribute in doomed:
            if users := _users_of(attribute):
                raise forms.ValidationError(
                    f"{quote(attribute)} cannot be deleted, because it is used by {some(users)}."
                )
        keys = sorted(each.key for each in doomed)
        if keys and (count := self.instance.records.filter(attributes__has_any_keys=keys).count()):
            listed = some([quote(each) for each in doomed])
            problem = f"Deleting {listed} erases values from {counted(count, 'record')}, for good."
            require_a_tick(self.data, f"erase {' '.join(keys)}", problem, "Erase them")


def _users_of(attribute: Attribute) -> list[str]:
    criteria = Criterion.objects.filter(rule__object_type=attribute.object_type_id)
    fields = criteria.order_by("rule__name").values_list("rule__name", "field")
    rules = dict.fromkeys(rule for rule, field in fields if fold(field) == attribute.key)
    object_type = attribute.object_type
    working = _jobs_that_work_on(object_type)
    with transaction.atomic():
        # Not the model's own `delete`, which would rewrite the records.
        Attribute.objects.filter(pk=attribute.pk).delete()
        broken = working - _jobs_that_work_on(object_type)
        transaction.set_rollback(True)
    return [
        *(f"the rule {quote(name)}" for name in rules),
        *(f"the job {quote(name)}" for name in sorted(broken)),
    ]


def _jobs_that_work_on(object_type: ObjectType) -> set[str]:
    """Names the jobs that list the object type, with a clause that can be read."""
    stored, names = ObjectType.objects.get(pk=object_type.pk), set()
    for job in Job.objects.exclude(object_types=[]):
        for target in job.request.object_types:
            if target.name.lower() == stored.name.lower():
                with suppress(Refusal):
                    where.select(stored, target.where)
                    names.add(job.name)
    return names


class GuardedAttributeInline(AttributeInline):
    formset = AttributeFormSet


@admin.register(ObjectType)
class ObjectTypeScreen(KnownByNameScreen):
    form = ObjectTypeForm
    list_display = ["name", "record_count", "owner", "attribute_list"]
    list_filter = [("default_owner__person", admin.RelatedOnlyFieldListFilter)]
    search_fields = ["name", "attributes__name"]
    inlines = [GuardedAttributeInline]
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
        return [*map(str, types), *self.effects_of_deleting(types)], counts, lacking, []

    def referrers(self, object_type: ObjectType) -> list[Job | Link]:
        jobs = Job.objects.filter(name__in=_jobs_that_work_on(object_type))
        return [*jobs, *Link.objects.filter(set__object_type__iexact=object_type.name)]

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
