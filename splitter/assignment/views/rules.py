"""What a rule's form asks for while it is edited."""

from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.template.response import TemplateResponse

from console.kit.files.text import tidy
from console.kit.refusal import Refusal
from console.kit.ui.pages import page
from splitter.assignment import held_values
from splitter.assignment.forms import TypedCriterionForm
from splitter.assignment.matching import count_matches
from splitter.assignment.models import Candidate, Criterion, Rule
from splitter.assignment.rules.specs import CriterionSpec
from splitter.records.models import ObjectType

MOST_VALUES = 200


@page("assignment.view_rule", "records.view_record")
def matches(request: HttpRequest) -> HttpResponse:
    """Counts the records that the rule matches as it stands in its form, saved or not."""
    context: dict[str, Any] = {}
    try:
        context["object_type"] = object_type = _object_type(request.POST)
        specs = _criteria(request.POST, object_type)
        context["matches"] = count_matches(object_type, specs, _candidates(request))
    except Refusal as refusal:
        context["problem"] = refusal
    return TemplateResponse(request, "assignment/matches.html", context)


@page("assignment.view_rule", "records.view_record")
def values(request: HttpRequest) -> HttpResponse:
    """Offers the values that the records hold in a criterion's field."""
    context: dict[str, Any] = {"most": MOST_VALUES}
    try:
        object_type = _object_type(request.GET)
        if not (name := request.GET.get("field", "").strip()):
            raise Refusal("Name a field first.")
        field, part = object_type.find_field(name), tidy(request.GET.get("q", "")).strip()
        found = held_values.commonest(object_type.pk, field.key, part, MOST_VALUES + 1)
        context["values"] = sorted(found[:MOST_VALUES], key=lambda each: each[0].casefold())
        context["has_more"] = len(found) > MOST_VALUES
    except Refusal as refusal:
        context["problem"] = refusal
    return TemplateResponse(request, "assignment/values.html", context)


def _object_type(data: QueryDict) -> ObjectType:
    if found := ObjectType.objects.filter(pk=_number(data, "object_type")).first():
        return found
    raise Refusal("Choose an object type first.")


def _criteria(data: QueryDict, object_type: ObjectType) -> list[CriterionSpec]:
    fields = object_type.fields() if object_type.records.exists() else None
    prefixes = [name.removesuffix("-field") for name in data if name.endswith("-field")]
    specs = []
    for prefix in prefixes:
        criterion = Criterion(rule=Rule(object_type=object_type))
        if stored := Criterion.objects.filter(pk=_number(data, f"{prefix}-id")).first():
            criterion.any_of, criterion.none_of = stored.any_of, stored.none_of
        form = TypedCriterionForm(data, prefix=prefix, instance=criterion)
        if not form.has_changed() or f"{prefix}-DELETE" in data:
            continue
        if not form.is_valid():
            raise Refusal(" ".join(str(errors[0]) for errors in form.errors.values()))
        specs.append(form.instance.freeze(fields))
    return specs


def _candidates(request: HttpRequest) -> set[int]:
    """Gives the people in the form, and the stored ones on its other pages. Empty: everyone."""
    data = request.POST
    if "everyone" in data:
        return set()
    rows = [name.removesuffix("-person") for name in data if name.endswith("-person")]
    shown = {_number(data, f"{row}-person") for row in rows if f"{row}-DELETE" not in data}
    stored = Candidate.objects.filter(rule=_number(request.GET, "rule"))
    others = stored.exclude(pk__in=[_number(data, f"{row}-id") for row in rows])
    return shown.union(others.values_list("person", flat=True)) - {0}


def _number(data: QueryDict, name: str) -> int:
    """Reads a row's key. Without one it gives 0, which no row has."""
    text = data.get(name, "")[:18]
    return int(text) if text.isdecimal() else 0
