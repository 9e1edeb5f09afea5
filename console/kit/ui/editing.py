"""What every form of the admin does: it notices a stale edit, checks names, and can be read."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

from django import forms
from django.contrib.admin.utils import flatten_fieldsets, unquote
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import SafeString
from unfold.admin import ModelAdmin
from unfold.mixins import BaseModelAdminMixin

from console.kit import names
from console.kit.forms import ListField, PairsField
from console.kit.ui.stale import OPENED, Edit, deleted_meanwhile, posted_rows
from console.kit.wording import readable


class AsText(forms.Widget):
    """Shows a reader what an editor would find in the field, in place of the stored JSON."""

    read_only = True

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def render(self, *args: Any, **kwargs: Any) -> SafeString:
        return format_html('<span class="ls-lines">{}</span>', self.text or "-")


class Suggesting(BaseModelAdminMixin):
    suggestions: dict[str, Callable[[], Iterable[str]]] = {}
    """For text fields, by name: what gives the values that the browser offers."""

    def _for_screen(self, form: Any, request: HttpRequest, is_editable: bool) -> Any:
        watcher = names.Watcher(request.POST)
        offered = self.suggestions.items() if is_editable else ()
        suggestions = {name: list(find()) for name, find in offered}

        class OnScreen(form):
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **kwargs)
                if not is_editable:
                    _show_as_text(self)
                    return
                watcher.watch(self)
                for name in suggestions.keys() & self.fields.keys():
                    names.offer(self.fields[name], suggestions[name])

            def is_valid(self) -> bool:
                edit = getattr(request, "edit", None)
                return super().is_valid() and not (edit and edit.differences)

        return OnScreen


def _show_as_text(form: forms.BaseForm) -> None:
    for name, field in form.fields.items():
        if isinstance(field, ListField | PairsField):
            field.widget = AsText(readable(form[name].value()))
        elif isinstance(field, forms.JSONField):
            field.widget = AsText(readable(form[name].initial))


class Inline(Suggesting):
    """Goes before one of Unfold's inlines. Only a new object's form starts with blank rows."""

    extra = 1

    def get_extra(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> int:
        return 0 if obj else self.extra

    def get_formset(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> Any:
        formset = super().get_formset(request, obj, **kwargs)
        is_editable = obj is None or self.has_change_permission(request, obj)
        formset.form = self._for_screen(formset.form, request, is_editable)
        return formset

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        # In a table, only the column's heading names a field.
        if field := super().formfield_for_dbfield(db_field, request, **kwargs):
            field.widget.attrs["aria-label"] = field.label
        return field


class Editing(Suggesting, ModelAdmin):
    def lock_for_editing(self, obj: Model) -> None:
        """Keeps the object as it is from the comparison to the commit.

        A screen whose model takes other locks on saving takes those first.
        """
        self.model._base_manager.select_for_update(no_key=True).filter(pk=obj.pk).exists()

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        is_editable = obj is None or self.has_change_permission(request, obj)
        if not is_editable and kwargs.get("fields"):
            # The admin would leave all fields out of a reader's form, but they know the notation.
            own = {each.name for each in self.opts.get_fields() if each.editable}
            own.update(self.form.declared_fields)
            change, kwargs["fields"] = False, [name for name in kwargs["fields"] if name in own]
        form = super().get_form(request, obj, change=change, **kwargs)
        return self._for_screen(form, request, is_editable)

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        if request.method != "POST" or object_id is None or not self.has_change_permission(request):
            return super().changeform_view(request, object_id, *args, **kwargs)
        with transaction.atomic():
            if obj := self.get_object(request, unquote(object_id)):
                self.lock_for_editing(obj)
            if obj := self.get_object(request, unquote(object_id)):
                edit = self._compare(request, obj)
                request.POST, request.edit = edit.data, edit  # type: ignore[assignment, attr-defined]
            elif OPENED in request.POST:
                return deleted_meanwhile(request, str(self.opts.verbose_name))
            return super().changeform_view(request, object_id, *args, **kwargs)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        page, obj = context["adminform"], context["original"]
        if hasattr(request, "edit"):
            context["edit"] = request.edit
        elif obj and self.has_change_permission(request, obj):
            formsets = [each.formset for each in context["inline_admin_formsets"]]
            context["edit"] = Edit(request.POST, [page.form], formsets)
        elif obj:
            # The conditions read the form's inputs, and a reader's page has none.
            page.model_admin = copy(self)
            page.model_admin.conditional_fields = None
        return super().render_change_form(request, context, *args, **kwargs)

    def _compare(self, request: HttpRequest, obj: Model) -> Edit:
        fields = flatten_fieldsets(self.get_fieldsets(request, obj))
        form = self.get_form(request, obj, change=True, fields=fields)(instance=obj)
        formsets = []
        for formset, inline in self.get_formsets_with_inlines(request, obj):
            rows, prefix = inline.get_queryset(request), formset.get_default_prefix()
            if inline.per_page:  # Rows on other pages are none of this form's business.
                keys = posted_rows(request.POST, prefix).values()
                rows = rows.filter(pk__in=[key for key in keys if key.isdecimal()])
            formsets.append(formset(instance=obj, queryset=rows, prefix=prefix))
        return Edit(request.POST, [form], formsets)
