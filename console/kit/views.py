from itertools import groupby
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from console.kit import preference
from console.kit.models import PreferenceValue
from console.kit.pages import page, render
from console.kit.refusal import Refusal
from console.kit.status import badge

ORIGINS = {
    "default": badge("Shipped default", "idle"),
    "application": badge("Application value", "good"),
    "override": badge("Temporary override", "warn"),
}


@page("kit.view_preferencevalue")
def preferences(request: HttpRequest) -> HttpResponse:
    stored = {each.name: each for each in PreferenceValue.objects.all()}
    ordered = sorted(preference.registry.values(), key=lambda each: (each.area, each.name))
    areas = [
        (area, [_row(each, stored.get(each.name)) for each in group])
        for area, group in groupby(ordered, key=lambda each: each.area)
    ]
    return render(request, "kit/preferences.html", "System preferences", areas=areas)


@page("kit.change_preferencevalue")
@require_POST
def change_preference(request: HttpRequest) -> HttpResponse:
    chosen = preference.find(request.POST.get("name", ""))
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


def _row(each: preference.Preference[Any], stored: PreferenceValue | None) -> dict[str, Any]:
    value, origin = each.resolve(stored)
    attributes = {"class": "ls-input", "aria-label": each.name}
    return {
        "preference": each,
        "stored": stored,
        "value": value,
        "origin": ORIGINS[origin],
        "input": each.field.widget.render("value", value, attributes),
    }
