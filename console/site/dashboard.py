from dataclasses import replace
from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from console.kit.discovery import app_modules
from console.kit.ui.dashboard_card import Card
from console.kit.ui.pages import render, user_of
from console.kit.ui.status import badge
from console.site import demo
from splitter.assignment.models import Person, Rule
from splitter.engine.models import Server
from splitter.engine.runs import wakeups
from splitter.engine.runs.summary import listed_runs
from splitter.engine.states import ENDED, ServerState
from splitter.engine.views.tables import RunTable, ServerTable
from splitter.records.models import Record

RECENT = 8
BASE_APPS = ("console.kit", "splitter.engine")


def dashboard(request: HttpRequest) -> HttpResponse:
    context = (
        _state(user_of(request))
        if request.user.has_perms(["engine.view_run", "engine.view_server"])
        else {}
    )
    if "HX-Request" in request.headers:
        return TemplateResponse(request, "site/dashboard_live.html", context)
    return render(request, "site/dashboard.html", "Dashboard", **context)


def _state(user: User) -> dict[str, Any]:
    servers = list(Server.objects.with_status())
    online = [server for server in servers if server.state == ServerState.ONLINE]
    runs = listed_runs()
    active = list(runs.exclude(state__in=ENDED)[:50])
    redis_up = wakeups.is_up()
    steps = [
        (
            "Import your records",
            "An Excel or CSV file, as it is.",
            "upload",
            Record.objects.exists(),
        ),
        (
            "Add the people",
            "They get the records.",
            "admin:assignment_person_changelist",
            Person.objects.exists(),
        ),
        (
            "Write a rule",
            "It says who gets which.",
            "admin:assignment_rule_changelist",
            Rule.objects.exists(),
        ),
        (
            "Distribute Data",
            "Start the run, and watch.",
            "distribute",
            runs.exclude(component_name="import").exists(),
        ),
    ]
    tone = "good" if online and len(online) == len(servers) else "warn" if online else "bad"
    return {
        "health": [
            ("PostgreSQL", badge("Up", "good")),
            ("Redis", badge("Up", "good") if redis_up else badge("Down", "bad")),
            ("Servers", badge(f"{len(online)} of {len(servers)} online", tone)),
        ],
        "cards": _cards(user),
        "redis_up": redis_up,
        "online": online,
        "busy": sum(server.busy for server in servers),
        "slots": sum(server.slots for server in servers if server.live),
        "steps": [] if steps[-1][-1] else steps,
        "servers": ServerTable(servers, empty_text="No server has registered."),
        "active": RunTable(active, empty_text="Nothing is running."),
        "recent": RunTable(
            runs.filter(state__in=ENDED)[:RECENT], empty_text="No run has ended yet."
        ),
    }


def _cards(user: User) -> list[Card]:
    """Collects the apps' cards. The areas come before the layers that they stand on."""
    stories = demo.stories()
    modules = sorted(app_modules("cards"), key=lambda each: each.__package__ in BASE_APPS)
    return [
        replace(card, story=stories.get(str(module.__package__)))
        for module in modules
        for card in module.cards(user)
    ]
