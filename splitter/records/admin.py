from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import F, Q, QuerySet, TextField
from django.db.models.functions import Collate
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.text import Truncator
from unfold.admin import TabularInline
from unfold.widgets import UnfoldAdminTextInputWidget

from console.kit.audit import log_action
from console.kit.files.export import Export, plain
from console.kit.files.text import tidy
from console.kit.ui.screens import Inline, LargeScreen
from splitter.engine.admin.routines import JobScreen
from splitter.records.kinds import export_records
from splitter.records.models import Attribute, Record, StagedRow
from splitter.records.owners import Owners, with_owner

NOBODY = "(nobody)"

panels: list[Callable[[HttpRequest, Record], SafeString]] = []
"""What the areas above this one show on a record's page."""
savers: list[Callable[[HttpRequest, Record], None]] = []
"""What saves the fields that those panels have added to the record's form."""
filters: list[type[admin.SimpleListFilter]] = []
"""What they add to the filters of the list."""


class OwnerFilter(admin.SimpleListFilter):
    title = parameter_name = "owner"

    def lookups(self, request: HttpRequest, screen: Any) -> Any:
        return [(NOBODY, "Nobody"), *((each, each) for each in Owners.ids())]

    def queryset(self, request: HttpRequest, records: QuerySet[Any]) -> QuerySet[Any]:
        if not (owner := self.value()):
            return records
        return records.filter(Owners.is_owner(None if owner == NOBODY else tidy(owner)))


class AttributeInline(Inline, TabularInline):
    model = Attribute
    fields = ["name", "type"]
    extra = 0
    hide_title = True


@admin.register(Record)
class RecordScreen(LargeScreen):
    list_display = ["key", "object_type", "name", "owner", "locked", "summary"]
    list_select_related: list[str] = []
    search_fields = ["name"]
    search_help_text = "A whole id, or part of a name"
    ordering = ["object_type_id", "key"]
    sortable_by = ["key", "name", "locked"]
    fields = ["object_type", "key", "name", "locked", "values"]
    readonly_fields = ["object_type", "key", "values"]
    formfield_overrides = {TextField: {"widget": UnfoldAdminTextInputWidget}}
    change_form_outer_after_template = "records/panels.html"
    import_kind = "records"
    when_empty = "There are no records. Upload a file of them, or link a table."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Record]:
        return Record.objects.prefetch_related("object_type__attributes").order_by("pk")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        """Finds the owners of one page alone. Sorting would otherwise look up every record's."""
        listing = super().get_changelist_instance(request)
        listing.result_list = with_owner(listing.result_list)
        return listing

    def get_list_filter(self, request: HttpRequest) -> Any:
        return [*filters, "object_type", "locked", OwnerFilter]

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> Any:
        if not (words := term.split()):
            return rows, False
        # Folding only the ASCII letters halves the time of a search that has no others.
        name = Collate("name", "C") if term.isascii() else F("name")
        named = Q(*(Q(searched__icontains=word) for word in words))
        return rows.alias(searched=name).filter(Q(key=term.strip()) | named), False

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_records(rows.prefetch_related(None))

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], **kwargs: Any
    ) -> Any:
        context["panels"] = [panel(request, kwargs["obj"]) for panel in panels]
        return super().render_change_form(request, context, **kwargs)

    def save_model(self, request: HttpRequest, obj: Record, form: Any, change: bool) -> None:
        # Not the attributes: an import may have changed them since they were read.
        obj.save(update_fields=form.changed_data)
        if changes := {
            name: (form.initial[name], getattr(obj, name)) for name in form.changed_data
        }:
            log_action(obj, "Change", **changes)
        for save in savers:
            save(request, obj)

    def owner(self, record: Any) -> str | None:
        return record.owner

    @admin.display(description="Attributes")
    def summary(self, record: Record) -> str:
        return Truncator(", ".join(f"{name}: {value}" for name, value in _values(record))).chars(90)

    @admin.display(description="Attributes")
    def values(self, record: Record) -> str:
        pairs = format_html_join("", "<dt>{}</dt><dd>{}</dd>", _values(record))
        return format_html('<dl class="ls-pairs">{}</dl>', pairs)


def _values(record: Record) -> list[tuple[str, str]]:
    stored = record.attributes
    attributes = record.object_type.attributes.all()
    return [(each.name, plain(stored[each.key])) for each in attributes if each.key in stored]


@admin.register(StagedRow)
class StagedRowScreen(LargeScreen):
    list_display = ["request_id", "object_type", "key", "staged_at"]
    list_display_links = None
    list_filter = ["request_id", "object_type"]
    search_fields = ["request_id__exact", "key__exact"]
    import_kind = "staged-rows"
    when_empty = (
        "Nothing is staged. Import a file of staged rows, or insert into the table staged_row, "
        "then start Distribute Data in read mode."
    )

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


# The form of a job needs object types, so it is this app's, though the list is the engine's.
JobScreen.add_page = "new_job"
