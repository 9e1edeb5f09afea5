from itertools import groupby
from typing import Any

from django.contrib import messages
from django.forms import BooleanField, Select, modelform_factory
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from console.kit import outbox
from console.kit.audit import log_action
from console.kit.config import system_preference
from console.kit.forms import style
from console.kit.models import Channel, PreferenceValue, Token
from console.kit.refusal import Refusal
from console.kit.ui.pages import page, render, user_of
from console.kit.ui.status import badge

ORIGINS = {
    "default": badge("Shipped default", "idle"),
    "application": badge("Application value", "good"),
    "override": badge("Temporary override", "warn"),
}


@page("kit.view_preferencevalue")
def preferences(request: HttpRequest) -> HttpResponse:
    stored = {each.name: each for each in PreferenceValue.objects.all()}
    ordered = sorted(system_preference.registry.values(), key=lambda each: (each.area, each.name))
    areas = [
        (area, [_row(each, stored.get(each.name)) for each in group])
        for area, group in groupby(ordered, key=lambda each: each.area)
    ]
    return render(request, "kit/preferences.html", "System preferences", areas=areas)


@page("kit.change_preferencevalue")
@require_POST
def change_preference(request: HttpRequest) -> HttpResponse:
    chosen = system_preference.find(request.POST.get("name", ""))
    value = request.POST.get("value", "")
    actions = {
        "set": lambda: chosen.set(chosen.clean(value)),
        "reset": lambda: chosen.set(""),
        "override": lambda: chosen.override(value),
        "promote": chosen.promote,
        "remove": chosen.remove_override,
    }
    try:
        actions.get(request.POST.get("action", ""), actions["set"])()
    except Refusal as refusal:
        messages.error(request, str(refusal))
    else:
        messages.success(request, f"{chosen.name} is now {chosen.get()}, on every server.")
    return redirect("preferences")


def _row(each: system_preference.Preference[Any], stored: PreferenceValue | None) -> dict[str, Any]:
    value, origin = each.resolve(stored)
    attributes = {"class": "ls-input", "aria-label": each.name}
    widget = each.field.widget
    if isinstance(each.field, BooleanField):
        widget = Select(choices=[(True, "True"), (False, "False")])
    return {
        "preference": each,
        "stored": stored,
        "value": value,
        "origin": ORIGINS[origin],
        "input": widget.render("value", value, attributes),
    }


@page("kit.test_channel")
@require_POST
def test_channel(request: HttpRequest, name: str) -> HttpResponse:
    channel = get_object_or_404(Channel, name=name)
    outbox.send_test(channel, str(request.user))
    log_action(channel, "Send a test")
    messages.info(request, f"A server is sending a test to {channel}. Its row shows the outcome.")
    return redirect("admin:kit_channel_changelist")


@page("kit.view_token")
def new_token(request: HttpRequest) -> HttpResponse:
    form = style(modelform_factory(Token, fields=["name"])(request.POST or None))
    secret = form.is_valid() and Token.objects.issue(user_of(request), form.cleaned_data["name"])
    return render(request, "kit/new_token.html", "New API token", form=form, secret=secret)


@page("kit.view_token")
@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(Token.objects.visible_to(request.user), pk=pk)
    token.revoked = True
    token.save()
    return redirect("admin:kit_token_changelist")
