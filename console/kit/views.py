from copy import deepcopy
from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from console.kit import outbox, sql
from console.kit.audit import log_action
from console.kit.config import system_preference
from console.kit.config.system_preference import Preference
from console.kit.forms import style
from console.kit.models import Channel, PreferenceValue, Token
from console.kit.names import Watcher
from console.kit.refusal import quote
from console.kit.ui.pages import page, render, user_of
from console.kit.ui.stale import Edit
from console.kit.ui.status import badge

ORIGINS = {
    "default": badge("Shipped default", "idle"),
    "application": badge("Application value", "good"),
    "override": badge("Temporary override", "warn"),
}


class PreferenceForm(forms.Form):
    def __init__(
        self, preference: Preference[Any], value: object, names: Watcher, data: Any = None
    ) -> None:
        super().__init__(data, initial={"value": value}, auto_id=f"{preference.name}-%s")
        field = self.fields["value"] = deepcopy(preference.field)
        field.label = preference.name
        if isinstance(field, forms.BooleanField):
            field.widget = forms.Select(choices=[(True, "True"), (False, "False")])
        field.widget.attrs |= {"class": "ls-input", "aria-label": preference.name}
        names.watch_setting(preference.name, field)


@page("kit.view_preferencevalue")
def preferences(request: HttpRequest) -> HttpResponse:
    return _show_preferences(request, {})


@page("kit.change_preferencevalue")
@require_POST
@transaction.atomic
def change_preference(request: HttpRequest) -> HttpResponse:
    chosen = system_preference.find(request.POST.get("name", ""))
    sql.lock(f"preference {chosen.name}")
    names, action = Watcher(request.POST), request.POST.get("action", "")
    edit = Edit(request.POST, [PreferenceForm(chosen, chosen.get(), names)])
    form = PreferenceForm(chosen, None, names, edit.data)
    needs_a_value = action not in ("reset", "remove")
    if edit.differences or (needs_a_value and not form.is_valid()):
        return _show_preferences(request, {chosen.name: {"form": form, "edit": edit}})
    value = edit.data.get("value", "")
    if action == "reset":
        chosen.set("")
    elif action == "override":
        chosen.override(value)
    elif action == "remove":
        chosen.remove_override()
    else:
        # Also for Save: an override of the same value would hide what has just been saved.
        chosen.set(chosen.clean(value))
        chosen.remove_override()
    messages.success(request, f"{chosen.name} is now {chosen.get()}, on every server.")
    return redirect("preferences")


def _show_preferences(request: HttpRequest, posted: dict[str, dict[str, Any]]) -> HttpResponse:
    stored = {each.name: each for each in PreferenceValue.objects.all()}
    names = Watcher(request.POST)
    ordered = sorted(system_preference.registry.values(), key=lambda each: (each.area, each.name))
    rows = [
        _row(each, stored.get(each.name), names) | posted.get(each.name, {}) for each in ordered
    ]
    return render(request, "kit/preferences.html", "System preferences", rows=rows)


def _row(each: Preference[Any], stored: PreferenceValue | None, names: Watcher) -> dict[str, Any]:
    value, origin = each.resolve(stored)
    form = PreferenceForm(each, value, names)
    return {
        "preference": each,
        "stored": stored,
        "value": value,
        "origin": ORIGINS[origin],
        "form": form,
        "edit": Edit(QueryDict(), [form]),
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
@transaction.atomic
def new_token(request: HttpRequest) -> HttpResponse:
    form = style(forms.modelform_factory(Token, fields=["name"])(request.POST or None))
    user, secret = user_of(request), ""
    if form.is_valid():
        name = form.cleaned_data["name"]
        sql.lock(f"tokens of {user.pk}")
        # Reloading the page that shows a token posts its form again.
        if Token.objects.filter(user=user, name=name, revoked=False).exists():
            form.add_error(
                "name",
                f"You have a token called {quote(name)} already, and it cannot be shown again. "
                "Revoke it, or give this one another name.",
            )
        else:
            secret = Token.objects.issue(user, name)
    return render(request, "kit/new_token.html", "New API token", form=form, secret=secret)


@page("kit.view_token")
@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(Token.objects.visible_to(request.user), pk=pk)
    token.revoked = True
    token.save()
    return redirect("admin:kit_token_changelist")
