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
from console.site.first_steps import first_steps
from splitter.engine.models import Server
from splitter.engine.runs import wakeups
from splitter.engine.runs.summary import listed_runs
from splitter.engine.states import ENDED, RunState, ServerState
from splitter.engine.views.tables import ActiveRunTable, RunTable, ServerTable

RECENT = 8
# The areas' cards stand between these, as their groups do in the menu.
CARD_ORDER = {
    "splitter.statement": -1,
    "splitter.links": -1,
    "splitter.engine": 1,
    "console.kit": 2,
}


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
    # A link may sync twice a minute, and would crowd out all else. Its own page lists those runs.
    recent = runs.filter(state__in=ENDED).exclude(
        component_name="link", user=None, job=None, state=RunState.SUCCEEDED
    )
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
        "first_steps": first_steps(user),
        "servers": ServerTable(servers, empty_text="No server has registered."),
        "active": ActiveRunTable(active, empty_text="Nothing is running."),
        "recent": RunTable(recent[:RECENT], empty_text="No run has ended yet."),
    }


def _cards(user: User) -> list[Card]:
    stories = demo.stories()
    modules = sorted(
        app_modules("cards"), key=lambda each: CARD_ORDER.get(str(each.__package__), 0)
    )
    return [
        replace(card, story=stories.get(str(module.__package__)))
        for module in modules
        for card in module.cards(user)
    ]
