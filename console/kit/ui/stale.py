"""Notices that a form's object has changed since the form was opened, and loses neither change.

The form carries a digest of each value that it was opened with. So on saving, each field is known
to have been changed by the user, by someone else, or by both. Nothing is saved then. The form comes
back with what the user typed, with the stored values in all other fields, and with the differences.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import capfirst

from console.kit.ui.pages import render
from console.kit.wording import readable

OPENED = "opened"
"""The name of the hidden field that holds the digests."""
SEEN = "revision"
"""The name of the hidden field that says which version of something a button is to start."""


@dataclass(frozen=True)
class Difference:
    label: str
    typed: str
    stored: str
    keeps_typed: bool


class Edit:
    """Compares what was posted with unbound forms of the object as it is stored now.

    The caller locks the object first, binds its own forms to `data`, saves them only if there are
    no `differences`, and shows `kit/stale.html` inside the form. `titles` name forms by prefix.
    """

    def __init__(
        self,
        posted: QueryDict,
        stored_forms: Sequence[forms.BaseForm],
        stored_formsets: Sequence[Any] = (),
        titles: Mapping[str, str] | None = None,
    ) -> None:
        now = {
            field.html_name: _digest(_stored(field))
            for form in stored_forms
            for field in _editable(form)
        }
        for formset in stored_formsets:
            for row in formset.initial_forms:
                for field in _editable(row, formset):
                    now[_key(formset, row.instance.pk, field)] = _digest(_stored(field))
        self.version = json.dumps(now, separators=(",", ":"))
        self.differences: list[Difference] = []
        self.data = self._posted = posted
        self._opened = _read(posted.get(OPENED, "")) or now
        if self._opened != now:
            self.data = posted.copy()
            for form in stored_forms:
                title = (titles or {}).get(form.prefix or "", "")
                for field in _editable(form):
                    self._merge(field, field.html_name, field.html_name, title)
            for formset in stored_formsets:
                self._merge_rows(formset)

    def _merge(self, field: forms.BoundField, key: str, posted_as: str, title: str) -> None:
        stored, typed = _stored(field), _value(field, self._posted, posted_as)
        opened = self._opened.get(key)
        if field.field.show_hidden_initial:
            self.data[field.html_initial_name] = readable(stored)
        if opened is None:  # The form did not have this field yet.
            _fill(self.data, field)
        elif _digest(stored) not in (opened, _digest(typed)):
            if not (keeps_typed := _digest(typed) != opened):
                _fill(self.data, field)
            label = f"{title}: {field.label}" if title else str(field.label)
            texts = _shown(field, typed), _shown(field, stored)
            self.differences.append(Difference(label, *texts, keeps_typed))

    def _merge_rows(self, formset: Any) -> None:
        """Lays the posted rows out anew: first those that are stored now, then the user's own."""
        prefix, pk_name = formset.prefix, formset.model._meta.pk.name
        noun = capfirst(formset.model._meta.verbose_name)
        posted = posted_rows(self._posted, prefix, pk_name)
        by_pk = {pk: row for row, pk in posted.items() if pk}
        for row in posted:
            for name in _names_of(row, self._posted):
                del self.data[name]

        for form in formset.initial_forms:
            pk = str(form.instance.pk)
            if row := by_pk.pop(pk, ""):
                self._copy_row(row, form.prefix)
            else:
                self.data[form.add_prefix(pk_name)] = pk
                self.differences.append(Difference(noun, "", str(form.instance), False))
            for field in _editable(form, formset):
                key, title = _key(formset, pk, field), f"{noun} “{form.instance}”"
                self._merge(field, key, f"{row}-{field.name}", title)

        own = [row for row, pk in posted.items() if not pk]
        revived = [row for pk, row in by_pk.items() if self._keeps_deleted(formset, pk, row)]
        count = len(formset.initial_forms)
        for place, row in enumerate([*revived, *own], count):
            self._copy_row(row, f"{prefix}-{place}")
            if row in revived:
                self.data[f"{prefix}-{place}-{pk_name}"] = ""
        self.data[f"{prefix}-INITIAL_FORMS"] = str(count)
        self.data[f"{prefix}-TOTAL_FORMS"] = str(count + len(revived) + len(own))

    def _keeps_deleted(self, formset: Any, pk: str, row: str) -> bool:
        """Notes a row that someone else has deleted. If the user edited it, it comes back."""
        if f"{row}-DELETE" in self._posted:
            return False
        typed = {
            field: _value(field, self._posted, f"{row}-{field.name}")
            for field in _editable(formset.empty_form, formset)
        }
        is_edited = any(
            _digest(value) != self._opened.get(_key(formset, pk, field))
            for field, value in typed.items()
        )
        text = "\n".join(
            f"{each.label}: {_shown(each, typed[each])}" for each in typed if typed[each]
        )
        noun = capfirst(formset.model._meta.verbose_name)
        self.differences.append(Difference(noun, text, "Deleted", is_edited))
        return is_edited

    def _copy_row(self, row: str, to: str) -> None:
        for name in _names_of(row, self._posted):
            self.data.setlist(name.replace(row, to, 1), self._posted.getlist(name))


def posted_rows(posted: QueryDict, prefix: str, pk_name: str = "id") -> dict[str, str]:
    """Gives the prefix of each of a formset's posted rows, and its key. A new row has none."""
    total = posted.get(f"{prefix}-TOTAL_FORMS", "")
    count = min(int(total), len(posted)) if total.isdecimal() and len(total) < 9 else 0
    rows = (f"{prefix}-{place}" for place in range(count))
    return {row: posted.get(f"{row}-{pk_name}", "") for row in rows}


def deleted_meanwhile(request: HttpRequest, noun: str) -> HttpResponse:
    """Answers a form whose object is gone. The page holds what was typed, to copy from."""
    response = render(request, "kit/deleted.html", "Not saved", noun=noun)
    response.status_code = 404
    return response


def typed_in(request: HttpRequest) -> list[tuple[str, str]]:
    """Gives what a form held that could not be saved, except for passwords."""
    plumbing = ("token", OPENED, SEEN, "_FORMS", "-id")
    return [
        (name, readable(values))
        for name, values in request.POST.lists()
        if any(values) and "password" not in name and "__prefix__" not in name
        if not (name.startswith(("_", "initial-")) or name.endswith(plumbing))
    ]


def page_of_the_form(request: HttpRequest) -> str:
    """Gives the address of the page that has posted this, if that is one of the console's."""
    address = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(address, request.get_host())
    return address if request.method == "POST" and is_ours else ""


def version_of(*shown: object) -> str:
    """Gives a digest of what a page shows, for the field `SEEN` of a button that starts it."""
    return _digest(ascii(shown))


def was_edited(request: HttpRequest, subject: object, version: str) -> bool:
    """Says whether a button would start other work than its page showed, and tells the user."""
    if request.POST.get(SEEN, version) == version:
        return False
    edited = f"{subject} has been edited since you opened its page, so nothing was started."
    messages.warning(request, f"{edited} This is how it is now.")
    return True


def _read(text: str) -> dict[str, Any]:
    try:
        opened = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return opened if isinstance(opened, dict) else {}


def _editable(form: forms.BaseForm, formset: Any = None) -> Iterator[forms.BoundField]:
    plumbing = (
        (formset.model._meta.pk.name, formset.fk.name, "DELETE") if formset is not None else ()
    )
    return (each for each in form if not (each.field.disabled or each.name in plumbing))


def _key(formset: Any, pk: object, field: forms.BoundField) -> str:
    """Names a row's field by the row's key, because its place in the form may change."""
    return f"{formset.prefix}/{pk}/{field.name}"


def _names_of(row: str, posted: QueryDict) -> list[str]:
    return [name for name in posted if name.removeprefix("initial-").startswith(f"{row}-")]


def _fill(data: QueryDict, field: forms.BoundField) -> QueryDict:
    """Writes what a browser would post for the field, if the user left it alone."""
    name, value = field.html_name, field.value()
    # The admin wraps the widgets of relations.
    widget: Any = getattr(field.field.widget, "widget", field.field.widget)
    if hasattr(widget, "as_posted"):
        parts = widget.as_posted(name, value)
    elif isinstance(widget, forms.CheckboxInput):
        parts = {name: ["on"] if value else []}
    elif hasattr(widget, "decompress"):
        each = zip(widget.widgets_names, widget.widgets, widget.decompress(value), strict=True)
        parts = {name + suffix: [own.format_value(part) or ""] for suffix, own, part in each}
    else:
        shown = widget.format_value(value)
        parts = {name: shown if isinstance(shown, list) else [shown or ""]}
    for part, values in parts.items():
        data.pop(part, None)
        for text in values:
            data.appendlist(part, str(text))
    return data


def _value(field: forms.BoundField, data: QueryDict, name: str) -> Any:
    return field.field.widget.value_from_datadict(data, {}, name)


def _stored(field: forms.BoundField) -> Any:
    return _value(field, _fill(QueryDict(mutable=True), field), field.html_name)


def _digest(value: Any) -> str:
    # Ticked boxes are posted in the page's order, which need not be the stored one.
    text = readable(sorted(value, key=str) if isinstance(value, list) else value)
    return sha256("\n".join(text.strip().splitlines()).encode(errors="replace")).hexdigest()[:12]


def _shown(field: forms.BoundField, value: Any) -> str:
    """Gives a value as the user sees it, which for a choice is its label."""
    chosen = value if isinstance(value, list) else [value]
    if not (value and isinstance(field.field, forms.ChoiceField)):
        return readable(value)
    labels = {str(key): str(label) for key, label in field.field.widget.choices}
    return readable([labels.get(each, each) for each in chosen])
