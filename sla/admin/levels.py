from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from console.kit.hours.notation import DAYS
from console.kit.ui.columns import link
from console.kit.ui.known_by_name import KnownByNameScreen
from console.kit.ui.screens import Screen
from sla.forms import CalendarForm, ServiceLevelForm
from sla.models import Assignment, Calendar, ServiceLevel
from splitter.engine.models import Job
from splitter.links.models import Link


def _effects(type: str) -> list[Any]:
    return [(f"{type}_reassign", f"{type}_action"), (f"{type}_notify", f"{type}_channels")]


def _offer(level: ServiceLevel) -> str:
    return reverse("sla_recompute", args=[level.pk])


@admin.register(ServiceLevel)
class ServiceLevelScreen(KnownByNameScreen):
    form = ServiceLevelForm
    list_display = ["name", "calendar", "goal", "deadline", "late", "open_assignments"]
    list_filter = ["calendar"]
    list_select_related = ["calendar"]
    search_fields = ["name", "calendar__name"]
    fieldsets = [
        (None, {"fields": [("name", "calendar")]}),
        ("Goal", {"fields": [("goal_after", "goal_urgency"), *_effects("goal")]}),
        ("Deadline", {"fields": [("deadline_after", "deadline_urgency"), *_effects("deadline")]}),
        ("Late", {"fields": [("late_every", "late_times", "late_urgency"), *_effects("late")]}),
    ]
    change_form_outer_before_template = "sla/affected.html"
    when_empty = "There are no service levels. Add one to give assignments a goal and a deadline."

    def response_change(self, request: HttpRequest, level: ServiceLevel) -> HttpResponse:
        response = super().response_change(request, level)
        return redirect(_offer(level)) if level.outdated else response

    def get_deleted_objects(self, levels: Any, request: HttpRequest) -> Any:
        """Counts the assignments that are in the way. The admin would load every one of them."""
        count = Assignment.objects.filter(service_level__in=levels).count()
        in_the_way = [f"SLA assignments: {count:,}"] if count else []
        return [*map(str, levels), *self.effects_of_deleting(levels)], {}, set(), in_the_way

    def referrers(self, level: ServiceLevel) -> list[Job | Link]:
        jobs = Job.objects.filter(component="sla_recompute", parameters__service_level=level.name)
        return [*jobs, *Link.objects.filter(set__service_level=level.name)]

    @admin.display(ordering="goal_after")
    def goal(self, level: ServiceLevel) -> str:
        return level.goal_after and f"{level.goal_after}, urgency +{level.goal_urgency}"

    @admin.display(ordering="deadline_after")
    def deadline(self, level: ServiceLevel) -> str:
        return f"{level.deadline_after or 'Own only'}, urgency +{level.deadline_urgency}"

    @admin.display(ordering="late_every")
    def late(self, level: ServiceLevel) -> str:
        times = f"× {level.late_times}" if level.late_times else "until resolved"
        every = level.late_every
        return every and f"Every {every} {times}, urgency +{level.late_urgency}"

    @admin.display(ordering="outdated")
    def open_assignments(self, level: ServiceLevel) -> str:
        if level.outdated:
            return link(_offer(level), "Have former times")
        listing = (
            f"{reverse('admin:sla_assignment_changelist')}?service_level__id__exact={level.pk}"
        )
        return link(listing, "Show")


@admin.register(Calendar)
class CalendarScreen(Screen):
    form = CalendarForm
    list_display = ["name", "time_zone", "week", "country", "days_off"]
    list_filter = ["time_zone"]
    search_fields = ["name", "time_zone", "country"]
    when_empty = "There are no calendars, so time runs around the clock. Add one for office hours."

    def response_change(self, request: HttpRequest, calendar: Calendar) -> HttpResponse:
        response = super().response_change(request, calendar)
        outdated: QuerySet[ServiceLevel] = calendar.service_levels.filter(outdated=True)
        if len(outdated) == 1:
            return redirect(_offer(outdated[0]))
        for level in outdated:
            text = 'Open assignments of {} that this affects: {}. <a href="{}">Recompute them?</a>'
            count = f"{level.count_open():,}"
            messages.warning(request, format_html(text, level, count, _offer(level)))
        return response

    @admin.display(description="Hours")
    def week(self, calendar: Calendar) -> str:
        days: dict[str, list[str]] = {}
        for day in DAYS:
            if day in calendar.hours:
                days.setdefault(", ".join(calendar.hours[day]), []).append(day.capitalize())
        return "; ".join(f"{' '.join(names)} {spans}" for spans, names in days.items())

    @admin.display(description="Own holidays")
    def days_off(self, calendar: Calendar) -> int:
        return len(calendar.holidays)
