"""Names that no foreign key checks, such as a server's. An app declares its own in `names.py`.

A configuration file may name what is yet to be set up. On a screen that is more often a slip, so
the field offers the known names, and takes another only once the user has said so.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache

from django import forms
from django.contrib.auth.models import User
from django.http import QueryDict
from django.utils.html import format_html

from console.kit import environment
from console.kit.models import Channel
from console.kit.refusal import unknown

ACCEPTED = "accepted"
"""The name of the boxes that `require_a_tick` shows."""

registry: list["Names"] = []


@dataclass(frozen=True)
class Names:
    what: str
    known: Callable[[], Iterable[str]]
    fields: str
    """A pattern. On every screen, a text field whose name matches it holds such names."""
    keywords: Collection[str] = ()
    """Words that may stand for names, such as “all”."""
    ignores_case: bool = False

    def __post_init__(self) -> None:
        registry.append(self)

    def watch(
        self, field: forms.Field, posted: QueryDict, known: list[str], separator: str = ""
    ) -> None:
        """Makes a form's own field offer the known names, and point out any other."""

        def validate(value: str | list[str]) -> None:
            if isinstance(value, str):
                value = re.split(separator, value) if separator else [value]
            for name in filter(None, value):
                if (name.lower() if self.ignores_case else name) not in (*known, *self.keywords):
                    problem = str(unknown(self.what, name, known))
                    answer = "Keep it: it is yet to be set up"
                    require_a_tick(posted, f"{self.what} {name}", problem, answer)

        offer(field, known)
        field.validators.append(validate)


class NameField(forms.Field):
    """Marks a component's parameter as holding the names that its own name suggests."""


class NameText(forms.CharField, NameField):
    """Such a parameter, as one line of text."""


def offer(field: forms.Field, values: Iterable[str]) -> None:
    """Has the browser offer these values: as a list on a line, and as buttons under lines."""
    field.widget.attrs["data-names"] = json.dumps(list(values), ensure_ascii=False)


def require_a_tick(posted: QueryDict, subject: str, problem: str, answer: str) -> None:
    """Raises an error that holds a box, unless the user has ticked that box."""
    if subject not in posted.getlist(ACCEPTED):
        box = '{} <label class="ls-check"><input type="checkbox" name="{}" value="{}"> {}</label>'
        raise forms.ValidationError(format_html(box, problem, ACCEPTED, subject, answer))


class Watcher:
    """Watches the names in one request's forms, and looks each kind up once."""

    def __init__(self, posted: QueryDict) -> None:
        self.posted = posted
        self.known = cache(lambda kind: sorted(kind.known()))

    def watch(self, form: forms.BaseForm, only: type[forms.Field] = forms.Field) -> None:
        for name, field in form.fields.items():
            is_typed = not (field.disabled or isinstance(field, forms.ChoiceField))
            if is_typed and isinstance(field, only) and (kind := _kind_of(name)):
                kind.watch(field, self.posted, self.known(kind))

    def watch_setting(self, name: str, field: forms.Field) -> None:
        """Watches a preference. One that takes keywords takes several names, with commas."""
        if kind := _kind_of(name):
            kind.watch(field, self.posted, self.known(kind), r"\s*,\s*" if kind.keywords else "")


def _kind_of(field: str) -> Names | None:
    return next((each for each in registry if re.fullmatch(each.fields, field)), None)


def _channels() -> set[str]:
    offered = Channel.objects.filter(offered=True).values_list("name", flat=True)
    return {*offered, *environment.named("channel")}


def usernames() -> Iterable[str]:
    return (
        User.objects.filter(is_active=True).order_by("username").values_list("username", flat=True)
    )


Names(
    "channel",
    _channels,
    fields=r"(\w+_)?channels|NotificationChannels",
    keywords=("all", "none"),
    ignores_case=True,
)
Names("user", usernames, fields="user")
