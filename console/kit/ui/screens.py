"""The base of every model's list and form."""

from collections.abc import Callable, Iterable, Iterator
from html import unescape
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.utils import label_for_field, lookup_field, model_ngettext
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import strip_tags
from django.utils.safestring import SafeString
from django.utils.text import capfirst, slugify

from console.kit import menu
from console.kit.audit import log_action
from console.kit.batches import batched
from console.kit.files.export import Export
from console.kit.ui.columns import link
from console.kit.ui.editing import Editing, Inline
from console.kit.ui.listing import Listing
from console.kit.ui.pages import download, page, render

__all__ = [
    "Inline",
    "LargeScreen",
    "ReadOnlyScreen",
    "RunnableScreen",
    "Screen",
    "confirm_deletion",
    "delete_in_batches",
]


class Screen(Editing):
    change_form_template: Any = "kit/change_form.html"
    change_list_template: Any = "kit/change_list.html"
    list_per_page = 50
    show_add_link = False
    show_facets = admin.ShowFacets.NEVER
    warn_unsaved_form = True
    when_empty = ""
    """What to do next, shown while the list has no rows."""
    rows_are = ""
    """What the list's count calls its rows, where that is not the model's plural."""
    live = False
    """Whether the list refreshes by itself."""
    button_permission = ""
    """Whoever has it gets the column `button`, a method that returns a `row_button`."""
    page_of: Callable[..., str] | None = None
    """A method that gives a row's address, where it has a page of its own in place of a form."""
    add_page = ""
    """The name of the URL that adds a row, where that is not the admin's form."""
    import_kind = ""
    """The kind of file that fills the list."""

    def get_urls(self) -> list[URLPattern]:
        app, model = self.opts.app_label, self.opts.model_name
        view = page(f"{app}.view_{model}")(self.export_view)
        return [path("export/", view, name=f"{app}_{model}_export"), *super().get_urls()]

    def get_list_display(self, request: HttpRequest) -> Any:
        allowed = bool(self.button_permission) and request.user.has_perm(self.button_permission)
        return [*self.list_display, "button"] if allowed else list(self.list_display)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        title = menu.title_of(request.path) or capfirst(self.opts.verbose_name_plural)
        return super().changelist_view(request, {"title": title})

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return Listing

    def export_view(self, request: HttpRequest) -> HttpResponseBase:
        """Exports the list as it is searched, filtered and sorted, on all its pages."""
        asked, listing = request.GET, request.GET.copy()
        listing.pop("format", None)
        request.GET = listing  # type: ignore[assignment]
        try:
            rows = self.get_changelist_instance(request).get_queryset(request)
        except IncorrectLookupParameters:
            return redirect("..")
        request.GET = asked
        return download(request, slugify(self.opts.verbose_name_plural), self.export(rows))

    def export(self, rows: QuerySet[Any]) -> Export:
        headings = [
            capfirst(str(label_for_field(name, self.model, self))) for name in self.list_display
        ]
        return Export(headings, ([*self._cells(row)] for row in rows.iterator(2000)))

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if self.add_page:
            return redirect(self.add_page)
        return super().add_view(request, *args, **kwargs)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        if self.page_of is None:
            return super().change_view(request, object_id, *args, **kwargs)
        if not self.has_view_permission(request):
            raise PermissionDenied
        if (row := self.get_object(request, object_id)) is None:
            raise Http404
        return redirect(self.page_of(row))

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        """Leads to the audit log.

        It knows more than the admin's own history: commands, and old values.
        """
        log = reverse("admin:auditlog_logentry_changelist")
        kind = ContentType.objects.get_for_model(self.model)
        return redirect(f"{log}?{urlencode({'content_type': kind.pk, 'object_pk': object_id})}")

    def get_deleted_objects(self, rows: Any, request: HttpRequest) -> Any:
        """Lets rows that have only a read-only list go with their owner, and adds the effects."""
        deleted, counts, lacking, protected = super().get_deleted_objects(rows, request)
        read_only = {
            model._meta.verbose_name
            for model, screen in self.admin_site._registry.items()
            if isinstance(screen, ReadOnlyScreen) and model is not self.model
        }
        return [*deleted, *self.effects_of_deleting(rows)], counts, lacking - read_only, protected

    def effects_of_deleting(self, rows: Any) -> Iterable[str]:
        """Gives a sentence for each effect that no foreign key shows."""
        return []

    def _cells(self, row: Model) -> Iterator[Any]:
        for name in self.list_display:
            exported = getattr(getattr(self, name, None), "exported", None)
            value = getattr(row, exported) if exported else lookup_field(name, row, self)[2]
            yield unescape(strip_tags(value)) if isinstance(value, SafeString) else value


class ReadOnlyScreen(Screen):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class RunnableScreen(Screen):
    """For what has a page to run it from, beside its form. Its name and a save lead there."""

    list_display_links = None

    def response_post_save_add(self, request: HttpRequest, row: Any) -> HttpResponse:
        return redirect(row)

    response_post_save_change = response_post_save_add

    @admin.display(description="Name", ordering="name")
    def title(self, row: Any) -> str:
        return link(row.get_absolute_url(), row)


class LargeScreen(Screen):
    """For tables of millions, which the admin would load whole to list and log a deletion."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        return (
            {"delete_rows": self.get_action("delete_rows")}
            if self.has_delete_permission(request)
            else {}
        )

    @admin.action(description="Delete selected")
    def delete_rows(self, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse | None:
        count = rows.count()
        summary = f"{count:,} {model_ngettext(self.opts, count)}"
        if "confirmed" not in request.POST:
            return confirm_deletion(request, summary)
        with transaction.atomic():
            delete_in_batches(rows)
            log_action(self.model(pk=0), "Delete", rows=(summary, None))
        self.message_user(request, f"Deleted {summary}.")
        return None

    def delete_model(self, request: HttpRequest, obj: Model) -> None:
        log_action(obj, "Delete", row=(obj, None))
        obj.delete()


def confirm_deletion(request: HttpRequest, what: str) -> HttpResponse:
    """Shows a page that posts the list's action again, with `confirmed`."""
    posted = [(name, value) for name, values in request.POST.lists() for value in values]
    return render(request, "kit/delete_rows.html", f"Delete {what}?", posted=posted)


def delete_in_batches(rows: QuerySet[Any]) -> None:
    keys = rows.order_by().values_list("pk", flat=True).iterator(5000)
    for batch in batched(keys, 5000):
        rows.model._default_manager.filter(pk__in=batch).only("pk").delete()
