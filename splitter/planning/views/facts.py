from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from console.kit import sql
from console.kit.files.text import tidy
from console.kit.forms import as_validation_error, style
from console.kit.refusal import Refusal
from console.kit.ui.pages import download, page, render
from splitter.planning import storage
from splitter.planning.facts import loading, reports
from splitter.planning.fields import TermsField
from splitter.planning.functions.fact_sql import condition
from splitter.planning.models import Cube
from splitter.planning.models.providers import find_provider, provider_names
from splitter.planning.rules import filters, notation
from splitter.planning.rules.notation import MAX_VALUE, UNASSIGNED, Term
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


class PivotForm(FilterForm):
    field_order = ["rows", "then", "columns", "key_figure"]

    def __init__(self, level: Level, data: Mapping[str, Any]) -> None:
        super().__init__(level, {"rows": level.characteristics[0], **data})
        names = [(name, name) for name in level.characteristics]
        choices = {
            "rows": (names, "Default: the first characteristic."),
            "then": ([("", "Nothing"), *names], "Subdivides the rows. Default: nothing."),
            "columns": ([("", "Key figures"), *names], "Default: the key figures."),
            "key_figure": (
                [("", "Default"), *((name, name) for name in level.decimals)],
                "Default: all or, with a characteristic in the columns, the first.",
            ),
        }
        for name, (offered, text) in choices.items():
            self.fields[name] = forms.ChoiceField(
                choices=offered, required=name == "rows", help_text=text
            )
        self.order_fields(self.field_order)

    def pivot(self) -> reports.Pivot:
        rows, then, across, figure = (self.cleaned_data[name] for name in self.field_order)
        down = [rows, then] if then else [rows]
        if len({*down, across}) <= len(down):
            raise Refusal("Choose each characteristic only once.")
        figures = [figure] if figure else list(self.level.decimals)
        return reports.pivot(self.level, self.region, down, across, figures)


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
def pivot_page(request: HttpRequest) -> HttpResponseBase:
    if not (providers := provider_names()):
        return render(request, "planning/pivot.html", "Facts")
    provider = find_provider(request.GET.get("provider", providers[0]))
    form = style(PivotForm(provider.level, request.GET.dict()))
    context: dict[str, Any] = {"providers": providers, "provider": provider, "form": form}
    context["cube"] = cube = provider if isinstance(provider, Cube) else None
    try:
        if form.is_valid():
            table = form.pivot()
            if "format" in request.GET:
                return download(request, f"{provider}-pivot", table.export())
            shown = Paginator(table.rows[:-1], PAGE).get_page(request.GET.get("page"))
            context["rows"] = [
                (values, cells, cube and _facts_url(cube, form, table.down, values))
                for values, cells in shown
            ]
            context |= {"table": table, "page": shown, "total": table.rows and table.rows[-1][1]}
    except Refusal as refusal:
        form.add_error(None, str(refusal))
    return render(request, "planning/pivot.html", f"Facts: {provider}", **context)


def _facts_url(cube: Cube, form: FilterForm, names: Sequence[str], values: Sequence[str]) -> str:
    narrowed = {name: str(Term(value)) for name, value in zip(names, values, strict=True)}
    text = notation.spell(form.cleaned_data["filter"] | narrowed, ", ")
    return f"{reverse('facts', args=[cube.pk])}?{urlencode({'filter': text})}"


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
def edit_fact(request: HttpRequest, pk: int) -> HttpResponse:
    cube = get_object_or_404(Cube, pk=pk)
    names = cube.characteristics
    cell = {name: tidy(request.GET.get(name, "")) for name in names}
    stored = loading.stored_fact(cube.shape, cell)
    form = FactForm(cube.shape, request.POST or None, {**cell, **stored}, bool(stored))
    if form.is_valid():
        cell = {name: tidy(form.cleaned_data[name]) for name in names}
        figures = {name: form.cleaned_data[name] for name in cube.shape.decimals}
        try:
            loading.edit_fact(cube, cell, {} if "delete" in request.POST else figures)
        except Refusal as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(
                request, f"The fact is {'deleted' if 'delete' in request.POST else 'saved'}."
            )
            return redirect("facts", pk)
    context = {"cube": cube, "form": style(form), "stored": stored}
    return render(request, "planning/fact.html", f"A fact in {cube}", **context)
