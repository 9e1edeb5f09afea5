import re
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.safestring import SafeString

from console.kit.files.export import Export
from console.kit.forms import style
from console.kit.ui.screens import ReadOnlyScreen
from splitter.assignment import store
from splitter.assignment.explanation import explain
from splitter.assignment.forms import ManualForm
from splitter.assignment.kinds import export_assignments, export_changes
from splitter.assignment.models import Assignment, Change, Person
from splitter.assignment.models.people import ids_of_everyone
from splitter.assignment.rules.decision import Seat
from splitter.assignment.runs import outcomes
from splitter.assignment.views.records import assign_as_posted
from splitter.records.admin import filters, panels, savers
from splitter.records.models import ObjectType, Record


def _why(request: HttpRequest, record: Record) -> SafeString:
    if not request.user.has_perms(["assignment.view_assignment", "assignment.view_rule"]):
        return SafeString()
    form = style(ManualForm(initial=request.POST.dict()))
    form.fields["person"].queryset = Person.objects.filter(active=True)  # type: ignore[attr-defined]
    # As part of the record's own form, so that neither Save nor Assign drops the other's fields.
    if is_in_form := request.user.has_perm("records.change_record"):
        for field in form.fields.values():
            field.widget.attrs["form"] = "record_form"
    context = {**explain(record), "form": form, "is_in_form": is_in_form}
    return render_to_string("assignment/explanation.html", context, request)


def _save_choice(request: HttpRequest, record: Record) -> None:
    was_asked = request.POST.get("person") or request.POST.get("_continue") == "assign"
    if was_asked and request.user.has_perm("assignment.change_assignment"):
        assign_as_posted(request, record)


class OutcomeFilter(admin.SimpleListFilter):
    """Narrows the records to those behind a counter of a run, whose page links here."""

    title = "outcome in a run"
    parameter_name = "outcome"

    def lookups(self, request: HttpRequest, screen: Any) -> Any:
        if not self.value():
            return []
        run, counter = self._chosen()
        return [(self.value(), f"Run {run}: {counter.replace('_', ' ')}")]

    def queryset(self, request: HttpRequest, records: QuerySet[Any]) -> QuerySet[Any]:
        return records.filter(outcomes.is_counted_under(*self._chosen()))

    def _chosen(self) -> tuple[int, str]:
        if not (match := re.fullmatch(r"([0-9]{1,18})-([a-z_]+)", self.value() or "")):
            raise IncorrectLookupParameters
        return int(match[1]), match[2]


panels.append(_why)
savers.append(_save_choice)
filters.append(OutcomeFilter)


# An index serves this order, with or without a filter on the object type.
BY_RECORD = ["record__object_type_id", "record__key"]


class RecordRowScreen(ReadOnlyScreen):
    list_select_related: list[str] = []

    def page_of(self, row: Assignment | Change) -> str:
        return reverse("admin:records_record_change", args=[row.record_id])

    def name(self, row: Assignment | Change) -> str:
        return row.record.name

    def object_type(self, row: Assignment | Change) -> str:
        return row.record.object_type.name


@admin.register(Assignment)
class AssignmentScreen(RecordRowScreen):
    """Assignments are changed on the record's page, which takes the record's lock."""

    list_display = ["record", "name", "object_type", "person", "primary", "manual", "score", "rule"]
    list_filter = ["record__object_type", "person", "primary", "manual"]
    search_fields = ["record__key"]
    search_help_text = "The whole id of a record or a person"
    ordering = BY_RECORD
    import_kind = "assignments"
    when_empty = "Nothing is assigned. Add rules, then start Distribute Data."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Assignment]:
        return Assignment.objects.prefetch_related("record__object_type", "person").order_by("pk")

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> Any:
        if not (term := term.strip()):
            return rows, False
        people = list(Person.objects.filter(key=term).values_list("pk", flat=True))
        return rows.filter(Q(record__in=_records_called(term)) | Q(person__in=people)), False

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_assignments(rows.prefetch_related(None))


def _records_called(key: str) -> list[int]:
    types = list(ObjectType.objects.values_list("pk", flat=True))
    return list(Record.objects.filter(object_type__in=types, key=key).values_list("pk", flat=True))


class PersonFilter(admin.SimpleListFilter):
    title = "person who gains or loses"
    parameter_name = "person"

    def lookups(self, request: HttpRequest, screen: Any) -> Any:
        return ids_of_everyone().items()

    def queryset(self, request: HttpRequest, changes: QuerySet[Any]) -> QuerySet[Any]:
        if not (person := str(self.value() or "")[:18]).isdecimal():
            return changes
        return changes.filter(Q(gained__contains=[person]) | Q(lost__contains=[person]))


@admin.register(Change)
class ChangeScreen(RecordRowScreen):
    list_display = ["record", "name", "object_type", "run_id", "was", "becomes"]
    search_fields = ["record__key__exact"]
    search_help_text = "The whole id of a record"
    when_empty = "No record has changed."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Change]:
        return Change.objects.prefetch_related("record__object_type").order_by("pk")

    def get_ordering(self, request: HttpRequest) -> list[str]:
        return BY_RECORD if "run" in request.GET else ["run_id", "record_id"]

    def get_list_filter(self, request: HttpRequest) -> Any:
        """Offers the object type as a filter only within a run, where an index leads from a record
        to its change.
        """
        return [PersonFilter, "record__object_type"] if "run" in request.GET else [PersonFilter]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listing = super().get_changelist_instance(request)
        names = ids_of_everyone()
        for change in listing.result_list:
            change.names = names
        return listing

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_changes(rows.prefetch_related(None))

    @admin.display(description="Before")
    def was(self, change: Any) -> str:
        return _describe(change.before, change.names)

    @admin.display(description="After")
    def becomes(self, change: Any) -> str:
        return _describe(change.after, change.names)


def _describe(seats: str, names: dict[int, str]) -> str:
    ordered = sorted(store.decode(seats), key=lambda seat: not seat.primary)
    described = [f"{names.get(seat.person, '(deleted)')} ({_origin(seat)})" for seat in ordered]
    return ", ".join(described) or "nobody"


def _origin(seat: Seat) -> str:
    if seat.manual:
        return "manual"
    return seat.rule if seat.rule_ids else "default owner" if seat.rule else "imported"
