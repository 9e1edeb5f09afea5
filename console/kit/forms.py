"""Lets the forms behind the screens also validate files, options and API calls."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from django import forms
from unfold import widgets

from console.kit.files.cells import parse_boolean
from console.kit.files.export import plain
from console.kit.refusal import Refusal, quote, unknown

F = TypeVar("F", bound=forms.BaseForm)


def bind(form_class: type[F], values: Mapping[str, Any], what: str = "key", **options: Any) -> F:
    """Makes a valid form holding `values`. A field that they leave out has its initial value."""
    form = form_class(data={}, **options)
    data = {}
    if strange := [name for name in values if name not in form.fields]:
        raise unknown(what, strange[0], form.fields, strange[0])
    for name, field in form.fields.items():
        try:
            data[name] = _as_posted(field, values[name]) if name in values else form[name].initial
        except forms.ValidationError as error:
            raise Refusal(f"{name}: {' '.join(error.messages)}", name) from error
    form.data = data
    if form.errors:
        name, errors = next(iter(form.errors.items()))
        message = " ".join(map(str, errors))
        raise Refusal(message) if name == "__all__" else Refusal(f"{name}: {message}", name)
    return form


@contextmanager
def as_validation_error() -> Iterator[None]:
    """Turns a refusal into the error that a form or a model's `clean` must raise."""
    try:
        yield
    except Refusal as refusal:
        raise forms.ValidationError(str(refusal)) from refusal


def clean_value(field: forms.Field, value: object) -> Any:
    return field.clean(_as_posted(field, value))


def as_initial(field: forms.Field, value: object) -> Any:
    try:
        return _as_posted(field, value)
    except forms.ValidationError:
        return field.initial


def _as_posted(field: forms.Field, value: Any) -> Any:
    if isinstance(field, forms.BooleanField):
        try:
            # A checkbox takes any text for true, even “no”.
            return parse_boolean(str(value)) == "true"
        except ValueError as error:
            raise forms.ValidationError(f"{quote(value)} {error}.") from error
    if value is None or isinstance(field, ListField | PairsField | forms.JSONField):
        return value
    if isinstance(value, list | dict):
        raise forms.ValidationError("Enter a single value.")
    return plain(value)


def style(form: F) -> F:
    """Gives a plain form the look of the admin's."""
    for field in form.fields.values():
        if isinstance(field, forms.FileField):
            field.widget = widgets.UnfoldAdminFileFieldWidget()
        elif isinstance(field.widget, forms.CheckboxInput):
            field.widget.attrs["class"] = " ".join(widgets.CHECKBOX_CLASSES)
        else:
            field.widget.attrs["class"] = "ls-input"
    return form


class ListField(forms.Field):
    """Texts, one to a line."""

    def __init__(self, **options: Any) -> None:
        for name in ("base_field", "max_length"):
            options.pop(name, None)
        super().__init__(**{**options, "widget": _lines_widget()})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        if isinstance(value, str):
            value = value.splitlines()
        items = value if isinstance(value, list) else [] if value is None else [value]
        return [text for item in items if (text := _single(item))]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != self.to_python(data)


class PairsField(forms.Field):
    """Named texts, one `name: value` to a line."""

    def __init__(self, **options: Any) -> None:
        for name in ("encoder", "decoder"):
            options.pop(name, None)
        super().__init__(**{**options, "widget": _lines_widget()})

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return "\n".join(f"{name}: {text}" for name, text in value.items())
        return value

    def to_python(self, value: Any) -> dict[str, str]:
        if isinstance(value, str):
            lines = [line.partition(":") for line in value.splitlines() if line.strip()]
            if all(colon for _, colon, _ in lines):
                value = {name: text for name, _, text in lines}
        if not isinstance(value, dict | None):
            raise forms.ValidationError("Write each as a name, a colon and a value.")
        pairs = {
            _single(name): "; ".join(map(_single, item))
            if isinstance(item, list)
            else _single(item)
            for name, item in (value or {}).items()
        }
        return {name: text for name, text in pairs.items() if name and text}


def _lines_widget() -> forms.Widget:
    return forms.Textarea({"rows": 2, "class": "ls-input"})


def _single(value: object) -> str:
    if isinstance(value, list | dict) or "\0" in str(value):
        raise forms.ValidationError(f"{quote(value)} is not a plain value.")
    return plain(value).strip()
