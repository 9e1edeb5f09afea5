from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from console.kit.config.system_preference import Preference
from console.kit.forms import style
from console.kit.ui.pages import page, render
from sla import preferences
from sla.escalation.interval import Settings
from sla.forms import LoadForm
from sla.models import Assignment, ServiceLevel
from sla.models.assignment import FAILING
from sla.rules.advice import Advice, advise
from sla.rules.case import TYPES
from sla.views import figures
from sla.views.tables import FailingTable, IntervalTable, TypeTable

SHOWN = 10


@page("sla.view_interval", "sla.view_assignment")
def overview(request: HttpRequest) -> HttpResponse:
    failing = Assignment.objects.filter(FAILING)
    context = {
        "settings": Settings.read(),
        "interval": preferences.INTERVAL.get(),
        "nodes": figures.nodes(),
        "types": TypeTable(figures.by_type()),
        "recent_events": figures.RECENT_EVENTS,
        "intervals": {
            node: IntervalTable(rows) for node, rows in figures.recent_intervals().items()
        },
        "failing": FailingTable(failing.order_by("-failures", "pk")[:SHOWN]),
        "failing_count": failing.count(),
        "outdated": ServiceLevel.objects.filter(outdated=True),
    }
    if "HX-Request" in request.headers:
        return TemplateResponse(request, "sla/agent_live.html", context)
    return render(request, "sla/agent.html", "SLA agent", **context)


@page("sla.view_interval")
def advisor(request: HttpRequest) -> HttpResponse:
    typed = _typed(request.GET)
    form = style(LoadForm({**figures.live_load(), **typed}))
    context = {"form": form, "typed": typed, "settings": Settings.read()}
    if _has_events(form):
        context |= {"usual": _advice(form, peaks=False), "peaks": _advice(form, peaks=True)}
    return render(request, "sla/advisor.html", "Tuning advisor", **context)


@page("kit.change_preferencevalue")
@require_POST
def apply_advice(request: HttpRequest) -> HttpResponse:
    """Applies the advice for the figures as they are typed. Wrong ones go back to the advisor."""
    typed = _typed(request.POST)
    form = LoadForm({**figures.live_load(), **typed})
    if "advise" in request.POST or not _has_events(form):
        return redirect(reverse("sla_advisor", query=typed))
    advice = _advice(form, peaks="peaks" in request.POST)
    values: dict[Preference[Any], object] = {
        preferences.TO_PROCESS: advice.process,
        preferences.TO_RETRIEVE: advice.retrieve,
        preferences.REFRESH: advice.refresh,
    }
    with transaction.atomic():
        for preference, value in values.items():
            preference.set(value)
            preference.remove_override()
    summary = ", ".join(f"{each.name} is {value}" for each, value in values.items())
    messages.success(request, f"On every server, {summary}.")
    return redirect("sla_agent")


def _typed(data: QueryDict) -> dict[str, str]:
    return {name: text for name in LoadForm.base_fields if (text := data.get(name, ""))}


def _has_events(form: LoadForm) -> bool:
    return form.is_valid() and any(form.cleaned_data[type] for type in TYPES)


def _advice(form: LoadForm, peaks: bool) -> Advice:
    load = form.cleaned_data
    return advise(load["nodes"], [load[type] for type in TYPES], peaks)
