from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import Truncator
from unfold.admin import StackedInline, TabularInline

from console.kit.refusal import quote, some
from console.kit.ui.paged_inline import PagedInline
from console.kit.ui.screens import Inline, Screen
from splitter.assignment.forms import TypedCriterionForm
from splitter.assignment.models import Candidate, Criterion, Rule
from splitter.records.models import BUILT_IN, Attribute


def _field_names() -> list[str]:
    return sorted({*BUILT_IN, *Attribute.objects.values_list("name", flat=True)})


class CriterionInline(Inline, StackedInline):
    model = Criterion
    form = TypedCriterionForm
    fields = [
        ("field", "skill"),
        ("any_of", "none_of"),
        ("min", "max"),
        "pattern",
        ("required", "score"),
    ]
    suggestions = {"field": _field_names}


class CandidateInline(PagedInline, TabularInline):
    model = Candidate
    ordering = ["person__key"]
    autocomplete_fields = ["person"]
    hide_title = True


@admin.register(Rule)
class RuleScreen(Screen):
    list_display = ["name", "object_type", "group", "sequence", "exclusive", "when", "who"]
    list_filter = ["object_type", "group", "exclusive", "assignee_filter"]
    search_fields = ["name", "group", "criteria__field", "candidates__person__key"]
    fieldsets = [
        (
            None,
            {
                "fields": [
                    "name",
                    "object_type",
                    ("group", "sequence"),
                    ("active_from", "active_to"),
                    "exclusive",
                ]
            },
        ),
        (
            "Choosing people",
            {
                "fields": [
                    "assignee_filter",
                    ("score", "minimum_score"),
                    "workload_weight",
                    "everyone",
                ]
            },
        ),
    ]
    inlines = [CriterionInline, CandidateInline]
    change_form_after_template = "assignment/live_matches.html"
    when_empty = "There are no rules. Add one to say which people get which records."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Rule]:
        rules = super().get_queryset(request).select_related("object_type")
        return rules.prefetch_related("criteria", "candidates__person")

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        super().save_formset(request, form, formset, change)
        for each in formset.forms if formset.model is Criterion else []:
            for line, parts in each.split_lines.items():
                values = ", ".join(map(quote, parts))
                messages.info(request, f"{quote(line)} was saved as separate values: {values}.")

    @admin.display(description="Criteria")
    def when(self, rule: Rule) -> str:
        return Truncator("; ".join(map(str, rule.criteria.all())) or "Every record").chars(120)

    @admin.display(description="Candidates")
    def who(self, rule: Rule) -> str:
        return (
            "Everyone"
            if rule.everyone
            else some([each.person.key for each in rule.candidates.all()], 3)
        )
