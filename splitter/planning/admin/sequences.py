from typing import Any

from django import forms as django_forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join
from unfold.admin import StackedInline

from console.kit.refusal import some
from console.kit.ui.columns import link, row_button
from console.kit.ui.screens import Inline, ReadOnlyScreen, RunnableScreen
from splitter.planning import forms
from splitter.planning.admin.model_screen import ModelScreen, NamedByJobsScreen, TriesSavingSteps
from splitter.planning.models import Function, Lock, Sequence, SequenceStep, Variant
from splitter.planning.rules import notation
from splitter.planning.rules.definition import PARAMETERS


@admin.register(Function)
class FunctionScreen(ModelScreen):
    form = forms.FunctionForm
    list_display = ["name", "type", "aggregation_level"]
    list_filter = ["type", "aggregation_level"]
    search_fields = ["name"]
    when_empty = "There are no functions. Add one on an aggregation level."
    # One that holds something stays in view, since it may be why the form is refused.
    conditional_fields = {
        name: f"!type || {name} || {[kind for kind, own in PARAMETERS.items() if name in own]}"
        ".includes(type)"
        for name in forms.FUNCTION_PARAMETERS
    }

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        """Shows a reader only the parameters that the function's type takes."""
        fields = super().get_fields(request, obj)
        if obj is None or self.has_change_permission(request, obj):
            return fields
        unused = {*forms.FUNCTION_PARAMETERS} - {*PARAMETERS[obj.type]}
        return [name for name in fields if name not in unused]


class StepInline(Inline, StackedInline):
    model = SequenceStep
    form = forms.StepForm
    formset = TriesSavingSteps
    fields = [
        ("number", "input_template"),
        "function",
        "filter",
        ("packaging", "packages"),
        ("characteristic", "values_per_package"),
        "values_from",
    ]


@admin.register(Sequence)
class SequenceScreen(NamedByJobsScreen, RunnableScreen):
    list_display = ["title", "step_list", "variables"]
    search_fields = ["name", "steps__function__name"]
    inlines = [StepInline]
    change_form_after_template = "planning/live_advice.html"
    when_empty = "There are no sequences. Add one to run planning functions one after another."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Sequence]:
        return super().get_queryset(request).prefetch_related("steps__function")

    @admin.display(description="Steps")
    def step_list(self, sequence: Sequence) -> str:
        steps = sequence.steps.all()
        return some([f"{each.number} {each.function or each.input_template}" for each in steps], 4)

    def variables(self, sequence: Sequence) -> str:
        return ", ".join(sequence.variables())


def manages_variants(request: HttpRequest) -> bool:
    """Says whether the user may manage all variants. Others may keep only variants of their own."""
    return request.user.has_perm("planning.change_sequence")


@admin.register(Variant)
class VariantScreen(NamedByJobsScreen):
    form = forms.VariantForm
    list_display = ["name", "owner", "value_list"]
    list_filter = [("user", admin.EmptyFieldListFilter)]
    search_fields = ["name", "user", "values"]
    when_empty = "There are no variants. Add one to give a sequence's variables their values."

    def get_form(
        self, request: HttpRequest, *args: Any, **kwargs: Any
    ) -> type[django_forms.BaseForm]:
        form = super().get_form(request, *args, **kwargs)  # The class is made anew each time.
        if "user" in form.base_fields and not manages_variants(request):
            form.base_fields["user"].disabled = True
            form.base_fields["user"].initial = request.user.get_username()
        return form

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {}

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request, obj) and self._is_theirs(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request, obj) and self._is_theirs(request, obj)

    def _is_theirs(self, request: HttpRequest, variant: Variant | None) -> bool:
        return (
            not variant or manages_variants(request) or variant.user == request.user.get_username()
        )

    @admin.display(description="For", ordering="user")
    def owner(self, variant: Variant) -> str:
        return variant.user or "Everyone"

    @admin.display(description="Values")
    def value_list(self, variant: Variant) -> str:
        return notation.spell(variant.values, ", ")


@admin.register(Lock)
class LockScreen(ReadOnlyScreen):
    list_display = ["holder", "status", "user", "taken_at", "regions"]
    list_display_links = None
    list_filter = ["cubes"]
    list_select_related = ["run__user"]
    search_fields = ["run__title"]
    live = True
    button_permission = "engine.start_run"
    when_empty = "Nothing is locked. A sequence holds a lock from its start to its end."

    def page_of(self, lock: Lock) -> str:
        return lock.run.get_absolute_url()

    @admin.display(description="Holder", ordering="run")
    def holder(self, lock: Lock) -> str:
        return link(self.page_of(lock), f"{lock.run}: {lock.run.title}")

    @admin.display(description="State", ordering="run__state")
    def status(self, lock: Lock) -> str:
        return lock.run.status.badge

    @admin.display(description="Started by", ordering="run__user")
    def user(self, lock: Lock) -> object:
        return lock.run.user

    @admin.display(description="Locks")
    def regions(self, lock: Lock) -> str:
        return format_html_join(
            "", "<p>{}</p> ", dict.fromkeys((each,) for each in map(str, lock.claims))
        )

    @admin.display(description="Action")
    def button(self, lock: Lock) -> str:
        return row_button("Delete", reverse("delete_lock", args=[lock.pk]))
