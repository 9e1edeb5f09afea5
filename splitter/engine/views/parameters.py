"""A request in the words of its form, for those who read it."""

from collections.abc import Iterator, Mapping
from typing import Any

from django import forms
from django.forms.utils import pretty_name

from console.kit.wording import readable
from splitter.engine import component
from splitter.engine.request import Request

OWN_KEYS = ["configuration", "mode", "request_id", "chunk_size", "rate_limit", "failure_limit"]


def asked_for(request: Request, with_options: bool = True) -> list[tuple[str, str]]:
    """Gives a label and a text for each thing that the request says."""
    work = component.find_or_blank(request.component)
    in_order = sorted(work.form.base_fields, key=lambda name: name in work.folded_fields)
    fields = {name: work.form.base_fields[name] for name in in_order}
    pairs = list(_parameters(request.parameters, fields))
    for target in request.object_types:
        own = (f"{label}: {text}" for label, text in _parameters(target.parameters, fields))
        pairs.append((target.name, "\n".join([target.where or "Every record", *own])))
    keys = OWN_KEYS if with_options else ["mode", "request_id", "chunk_size"]
    pairs += _parameters({key: getattr(request, key) for key in keys}, {})
    if with_options and request.priority != "normal":
        pairs.append(("Priority", request.priority))
    return pairs


def _parameters(
    given: Mapping[str, Any], fields: Mapping[str, forms.Field]
) -> Iterator[tuple[str, str]]:
    # In the form's order, because PostgreSQL keeps an object's keys in an order of its own.
    for name in dict.fromkeys([*fields, *given]):
        if text := readable(given.get(name)):
            label = fields[name].label if name in fields else None
            yield str(label or pretty_name(name)), text
