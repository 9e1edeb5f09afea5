from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect

from console.kit import sql
from console.kit.files.text import tidy
from console.kit.forms import as_validation_error, style
from console.kit.names import require_a_tick
from console.kit.refusal import Refusal
from console.kit.ui.pages import download, page, render
from console.kit.ui.stale import Edit
from splitter.planning import storage
from splitter.planning.facts import loading, reports
from splitter.planning.fields import TermsField
from splitter.planning.functions.fact_sql import condition
from splitter.planning.models import Cube
from splitter.planning.rules import filters
from splitter.planning.rules.notation import MAX_VALUE, UNASSIGNED
from splitter.planning.rules.shapes import Level, Shape

PAGE = 50


class FilterForm(forms.Form):
    filter = TermsField(
        required=False, help_text="Such as “scenario: 2; 3, year: 2024..2026”. Default: everything."
    )

    def __init__(self, level: Level, data: Mapping[str, Any]) -> None:
        super().__init__(data)
        self.level = level
        self.fields["filter"].widget.attrs["rows"] = 1

    def clean_filter(self) -> dict[str, Any]:
        with as_validation_error():
            self.region = filters.fixed_region(self.cleaned_data["filter"])
            self.level.require_region(self.region)
        return self.cleaned_data["filter"]


class FactForm(forms.Form):
    def __init__(self, cube: Shape, data: Any, initial: dict[str, Any], is_stored: bool) -> None:
        # The prefix keeps a characteristic's name from meeting a button's.
        super().__init__(data, initial=initial, prefix="fact")
        for name in cube.characteristics:
            self.fields[name] = forms.CharField(
                label=name,
                max_length=MAX_VALUE,
                required=False,
                empty_value=UNASSIGNED,
                disabled=is_stored,
                help_text="" if is_stored else f"Default: {UNASSIGNED}, which is unassigned.",
            )
        for name, places in cube.decimals.items():
            self.fields[name] = forms.DecimalField(
                label=name,
                initial=0,
                max_digits=storage.WHOLE_DIGITS + places,
                decimal_places=places,
                help_text=f"Up to {places} decimals. Default: 0.",
            )


@page("planning.view_cube")
def fact_list(request: HttpRequest, pk: int) -> HttpResponseBase:
    cube = get_object_or_404(Cube, pk=pk)
    shape, form = cube.shape, style(FilterForm(cube.level, request.GET))
    context: dict[str, Any] = {
        "cube": cube,
        "form": form,
        "headings": [*shape.characteristics, *shape.decimals],
        "order": request.GET.get("o", ""),
        "can_edit": cube.real_time and request.user.has_perm("planning.change_facts"),
    }
    if form.is_valid():
        if "format" in request.GET:
            return download(request, f"{cube}-facts", reports.export_facts([shape], form.region))
        count = storage.count(shape, condition(shape, form.region))
        shown = Paginator(range(count), PAGE).get_page(request.GET.get("page"))
        query = reports.listing(shape, form.region, context["order"])
        found = sql.fetch(f"{query} LIMIT {PAGE} OFFSET {(shown.number - 1) * PAGE}")
        cells = [dict(zip(shape.characteristics, row, strict=False)) for row in found]
        context["page"] = shown
        context["rows"] = [
            (cell.values(), row[len(cell) :], urlencode(cell))
            for cell, row in zip(cells, found, strict=True)
        ]
    return render(request, "planning/facts.html", f"Facts in {cube}", **context)


@page("planning.view_cube", "planning.change_facts")
@transaction.atomic
def edit_fact(request: HttpRequest, pk: int) -> HttpResponse:
    cube = get_object_or_404(Cube, pk=pk)
    names = cube.characteristics
    cell = {name: tidy(request.GET.get(name, "")) for name in names}
    if request.POST:
        storage.guard([cube.pk])
    stored = loading.stored_fact(cube.shape, cell)
    initial = {**cell, **stored}
    edit = Edit(request.POST, [FactForm(cube.shape, None, initial, bool(stored))])
    form = FactForm(cube.shape, edit.data or None, initial, bool(stored))
    if form.is_valid() and not edit.differences:
        cell = {name: tidy(form.cleaned_data[name]) for name in names}
        figures = {name: form.cleaned_data[name] for name in cube.shape.decimals}
        try:
            if not stored:
                _ask_before_replacing(request, loading.stored_fact(cube.shape, cell), figures)
            loading.edit_fact(cube, cell, {} if "delete" in request.POST else figures)
        except forms.ValidationError as question:
            form.add_error(None, question)
        except Refusal as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(
                request, f"The fact is {'deleted' if 'delete' in request.POST else 'saved'}."
            )
            return redirect("facts", pk)
    context = {"cube": cube, "form": style(form), "stored": stored, "edit": edit}
    return render(request, "planning/fact.html", f"A fact in {cube}", **context)


def _ask_before_replacing(
    request: HttpRequest, stored: Mapping[str, Any], typed: Mapping[str, Any]
) -> None:
    """A new fact's form has not shown what its cell holds, which may be a run's result."""
    if stored and stored != typed:
        figures = ", ".join(f"{name}: {value}" for name, value in stored.items())
        problem = f"This cell has a fact already ({figures})."
        require_a_tick(request.POST, f"replace {figures}", problem, "Replace it")
