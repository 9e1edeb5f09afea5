from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from console.kit.files.export import Export
from console.kit.refusal import Refusal
from console.kit.ui.columns import number
from console.kit.ui.screens import LargeScreen, ReadOnlyScreen
from console.kit.ui.status import badge
from sla import changes
from sla.kinds import export_assignments, export_events
from sla.models import Assignment, Event, EventType, Interval
from sla.models.assignment import AT_RISK, FAILING, MISSED, OPEN, OVERDUE, UNRESOLVED, WITHDRAWN
from sla.views import timeline

SELECTIONS = {
    "": ("Open", OPEN),
    "at_risk": ("At risk", AT_RISK),
    "overdue": ("Overdue", OVERDUE),
    "paused": ("Paused", OPEN & Q(paused__isnull=False)),
    "failing": ("Failing or parked", FAILING),
    "resolved": ("Resolved", ~UNRESOLVED),
    "late": ("Resolved late", MISSED),
    "withdrawn": ("Withdrawn", WITHDRAWN),
    "all": ("All", Q()),
}


class StateFilter(admin.SimpleListFilter):
    title = "state"
    parameter_name = "show"

    def lookups(self, request: HttpRequest, screen: Any) -> Any:
        return [(name, label) for name, (label, _) in SELECTIONS.items()]

    def choices(self, changelist: Any) -> Iterator[Any]:
        """Lists the choices without the admin's own first, because here no choice means the open
        ones.
        """
        for name, label in self.lookup_choices:
            address = changelist.get_query_string({self.parameter_name: name or None})
            yield {
                "selected": (self.value() or "") == name,
                "query_string": address,
                "display": label,
            }

    def queryset(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        # Whoever searches for an id wants it found, also once it is resolved.
        if request.GET.get("q") and not self.value():
            return rows
        return rows.filter(SELECTIONS.get(self.value() or "", SELECTIONS[""])[1])


@admin.register(Assignment)
class AssignmentScreen(LargeScreen):
    list_display = [
        "key",
        "urgency",
        "status",
        "time_left",
        "due",
        "assignee",
        "service_level",
    ]
    list_filter = [StateFilter, "service_level"]
    list_select_related = ["service_level__calendar"]
    list_before_template = "sla/selections.html"
    search_fields = ["key__exact", "assignee"]
    search_help_text = "A whole id, or part of an assignee"
    ordering = ["-urgency", "deadline", "pk"]
    selections = {name: label for name, (label, _) in SELECTIONS.items()}
    add_page = "new_sla_assignment"
    import_kind = "sla-assignments"
    when_empty = "No assignment is open. Add one here, import a file, or send one to the API."

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("sla.add_assignment")

    def page_of(self, assignment: Assignment) -> str:
        return assignment.get_absolute_url()

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        own = {"retry": self.get_action("retry")} if self.has_change_permission(request) else {}
        return {**own, **super().get_actions(request)}

    def get_deleted_objects(self, assignments: Any, request: HttpRequest) -> Any:
        """Lets an assignment's events go with it, though nobody may delete them alone."""
        events = Event.objects.filter(assignment__in=assignments).count()
        return [str(each) for each in assignments], {"SLA events": events}, set(), []

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_assignments(rows)

    @admin.action(description="Try failed actions again")
    def retry(self, request: HttpRequest, rows: QuerySet[Assignment]) -> None:
        count = 0
        for pk in rows.filter(FAILING).values_list("pk", flat=True):
            with suppress(Refusal):
                changes.retry(pk, str(request.user))
                count += 1
        self.message_user(request, f"Actions that the agent will try again: {count:,}.")

    @admin.display(description="State")
    def status(self, assignment: Assignment) -> str:
        return assignment.state.badge

    @admin.display(description="Deadline", ordering="deadline")
    def due(self, assignment: Assignment) -> str:
        return timeline.local(assignment.deadline, assignment.service_level)

    @admin.display(ordering="deadline")
    def time_left(self, assignment: Assignment) -> str:
        return timeline.time_left(assignment)


@admin.register(Event)
class EventScreen(ReadOnlyScreen):
    list_display = ["assignment", "what", "due_at", "fired_at", "urgency", "reassigned", "acted"]
    list_filter = ["type", "acted", "assignment__service_level", "fired"]
    list_select_related = ["assignment__service_level__calendar"]
    search_fields = ["assignment__key__exact"]
    search_help_text = "The whole id of an assignment"
    ordering = ["-pk"]
    when_empty = "No event has fired. One does when an open assignment passes a goal or deadline."

    def page_of(self, event: Event) -> str:
        return event.assignment.get_absolute_url()

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_events(rows)

    @admin.display(description="Event", ordering="type")
    def what(self, event: Event) -> str:
        return badge(str(event), EventType(event.type).tone)

    @admin.display(description="Due", ordering="due")
    def due_at(self, event: Event) -> str:
        return timeline.local(event.due, event.assignment.service_level)

    @admin.display(description="Fired", ordering="fired")
    def fired_at(self, event: Event) -> str:
        return timeline.local(event.fired, event.assignment.service_level)


@admin.register(Interval)
class IntervalScreen(ReadOnlyScreen):
    list_display = [
        *("ended", "node", "intervals", "goals", "deadlines", "lates", "failed", "took", "backlog")
    ]
    list_display_links = None
    list_filter = ["node", "backlog"]
    search_fields = ["node"]
    live = True
    when_empty = "The agent has had no interval in two days. Start a worker, or run sla_agent."
    intervals = number("merged", "Intervals")
    goals = number("goal", "Goal")
    deadlines = number("deadline", "Deadline")
    lates = number("late", "Late")

    @admin.display(description="Took (ms)", ordering="seconds")
    def took(self, interval: Interval) -> int:
        return round(interval.seconds * 1000)
