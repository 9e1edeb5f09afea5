from django.contrib import admin
from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce, Now
from django.http import HttpRequest

from console.kit.templatetags.kit import duration
from console.kit.ui.columns import number
from console.kit.ui.screens import ReadOnlyScreen
from splitter.engine.models import Event, Failure, Run
from splitter.engine.runs.summary import listed_runs
from splitter.engine.views.tables import listed_size, progress_bar, state_badges


@admin.register(Run)
class RunScreen(ReadOnlyScreen):
    list_display = [
        *("id", "title", "status", "progress", "size", "failed", "user", "created_at", "took")
    ]
    list_display_links = ["id", "title"]
    list_filter = ["state", "component_name", "priority", "created_at"]
    search_fields = ["title", "=id", "user__username"]
    live = True
    when_empty = "Nothing has run yet. Start a run with Distribute Data."
    failed = number("failed", "Failed")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return listed_runs().select_related("user")

    def page_of(self, run: Run) -> str:
        return run.get_absolute_url()

    @admin.display(description="State", ordering="state")
    def status(self, run: Run) -> str:
        return state_badges(run)

    @admin.display(description="Progress")
    def progress(self, run: Run) -> str:
        return progress_bar(run)

    @admin.display(ordering="total")
    def size(self, run: Run) -> str:
        return listed_size(run)

    size.exported = "total"  # type: ignore[attr-defined]

    @admin.display(description="Took", ordering=Coalesce("ended_at", Now()) - F("created_at"))
    def took(self, run: Run) -> str:
        return duration(run.seconds)


@admin.register(Event)
class EventScreen(ReadOnlyScreen):
    list_display = ["at", "run", "level", "server", "message"]
    list_display_links = None
    list_filter = ["level"]
    list_select_related = ["run"]
    search_fields = ["message", "server"]
    rows_are = "log entries"
    when_empty = "Nothing has been logged."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        return super().get_queryset(request).defer("run__frozen")


@admin.register(Failure)
class FailureScreen(ReadOnlyScreen):
    list_display = ["label", "run", "kind", "error"]
    list_display_links = None
    list_filter = ["kind"]
    list_select_related = ["run"]
    search_fields = ["label", "error"]
    when_empty = "Nothing has failed."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Failure]:
        return super().get_queryset(request).defer("run__frozen")
