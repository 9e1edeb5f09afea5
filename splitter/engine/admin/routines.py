from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.html import format_html
from unfold.admin import StackedInline
from unfold.forms import PaginationInlineFormSet

from console.kit.forms import as_validation_error
from console.kit.templatetags.kit import duration
from console.kit.ui.columns import status
from console.kit.ui.pages import user_of
from console.kit.ui.screens import Inline, ReadOnlyScreen, RunnableScreen
from console.kit.ui.status import badge
from splitter.engine import component
from splitter.engine.models import Chain, ChainRun, Job, Process
from splitter.engine.routines import schedules
from splitter.engine.rules import chain_graph
from splitter.engine.states import RunState
from splitter.engine.views.forms import ChainForm, ProcessForm


class RoutineScreen(RunnableScreen):
    list_filter: list[Any] = [("schedule", admin.EmptyFieldListFilter), "schedule_paused"]
    search_fields = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        link = self.opts.get_field("runs")
        runs = link.related_model.objects.filter(**{link.field.name: OuterRef("pk")})
        return super().get_queryset(request).annotate(last_state=Subquery(runs.values("state")[:1]))

    @admin.display(description="Schedule", ordering="schedule")
    def when(self, routine: Job | Chain) -> str | None:
        if not routine.schedule:
            return None
        text = '<code class="whitespace-nowrap">{}</code> <p class="ls-help">{}, in {}</p>'
        return format_html(text, routine.schedule, routine.schedule_in_words, routine.zone)

    when.exported = "schedule"  # type: ignore[attr-defined]

    @admin.display(description="Next run", ordering="next_at")
    def next_run(self, routine: Job | Chain) -> Any:
        if schedules.problem_of(routine):
            return badge("Did not start", "bad")
        return badge("Paused", "warn") if routine.schedule_paused else routine.next_at

    @admin.display(description="Last run", ordering="last_state")
    def last_run(self, routine: Any) -> str | None:
        return routine.last_state and RunState(routine.last_state).badge


@admin.register(Job)
class JobScreen(RoutineScreen):
    list_display = ["title", "work", "when", "next_run", "last_run"]
    list_filter = ["component", *RoutineScreen.list_filter]
    when_empty = "There are no jobs. Add one, or save a request from Distribute Data."

    def page_of(self, job: Job) -> str:
        return job.get_absolute_url()

    @admin.display(description="Component", ordering="component")
    def work(self, job: Job) -> str:
        return component.find_or_blank(job.component).label or job.component


class ProcessFormSet(PaginationInlineFormSet):
    def clean(self) -> None:
        super().clean()
        if not any(self.errors):
            kept = [
                each for each in self.forms if each.cleaned_data and each not in self.deleted_forms
            ]
            with as_validation_error():
                chain_graph.ordered([each.instance.node for each in kept])


class ProcessInline(Inline, StackedInline):
    model = Process
    form = ProcessForm
    formset = ProcessFormSet
    fields = [("job", "name"), ("on_success", "on_error"), ("always", "wait_for"), "inputs"]
    extra = 2


@admin.register(Chain)
class ChainScreen(RoutineScreen):
    form = ChainForm
    list_display = ["title", "when", "next_run", "last_run"]
    fields = [
        "name",
        ("schedule", "time_zone"),
        "times",
        ("run_as", "schedule_paused"),
        ("notify", "channels"),
    ]
    readonly_fields = ["times", "when"]
    inlines = [ProcessInline]
    when_empty = "There are no chains. Add one to run jobs one after another."

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> type[forms.BaseForm]:
        form = super().get_form(request, *args, **kwargs)
        form.user = user_of(request)  # The class is made anew for each request.
        return form

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        if form.has_changed() or any(each.has_changed() for each in formsets):
            Chain.objects.filter(pk=form.instance.pk).update(edited_by=user_of(request).username)

    @admin.display(description="The next five times")
    def times(self, chain: Chain) -> str:
        return render_to_string("engine/schedule_preview.html")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        """The preview reads the form's inputs, and a reader's page has none."""
        is_read = obj and not self.has_change_permission(request, obj)
        return ["when" if is_read and each == "times" else each for each in self.fields]


@admin.register(ChainRun)
class ChainRunScreen(ReadOnlyScreen):
    list_display = ["id", "title", "status", "user", "created_at", "took"]
    list_display_links = ["id", "title"]
    list_filter = ["state", "chain"]
    list_select_related = ["user"]
    search_fields = ["title"]
    live = True
    status = status()
    when_empty = "No chain has run yet."

    def page_of(self, chain_run: ChainRun) -> str:
        return chain_run.get_absolute_url()

    def took(self, chain_run: ChainRun) -> str:
        return duration(chain_run.seconds)
