from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import reverse

from console.kit.forms import style
from console.kit.refusal import Refusal
from console.kit.ui.pages import download, page, render
from splitter.engine.models import Run
from splitter.planning.facts import reports
from splitter.planning.models import Cube
from splitter.planning.models.providers import find_provider, provider_names
from splitter.planning.rules import notation
from splitter.planning.rules.notation import Term
from splitter.planning.rules.shapes import Level
from splitter.planning.runs import undo
from splitter.planning.views.facts import PAGE, FilterForm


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

    def pivot(self, run_id: int | None = None) -> reports.Pivot:
        rows, then, across, figure = (self.cleaned_data[name] for name in self.field_order)
        down = [rows, then] if then else [rows]
        if len({*down, across}) <= len(down):
            raise Refusal("Choose each characteristic only once.")
        figures = [figure] if figure else list(self.level.decimals)
        return reports.pivot(self.level, self.region, down, across, figures, run_id)


@page("planning.view_cube")
def pivot_page(request: HttpRequest) -> HttpResponseBase:
    if not (providers := provider_names()):
        return render(request, "planning/pivot.html", "Facts")
    provider = find_provider(request.GET.get("provider", providers[0]))
    cube = provider if isinstance(provider, Cube) else None
    context = {"providers": providers, "provider": provider}
    return _show_pivot(
        request, f"Facts: {provider}", f"{provider}-pivot", provider.level, cube, context
    )


@page("planning.view_cube", "engine.view_run")
def run_pivot(request: HttpRequest, pk: int) -> HttpResponseBase:
    run = get_object_or_404(Run, pk=pk)
    if not (cubes := undo.recorded_settings(run).cubes):
        raise Refusal(f"{run} has changed no facts.")
    level = Level.whole(cubes, several=len(cubes) > 1)
    return _show_pivot(
        request, f"What run {pk} changed", f"run-{pk}-pivot", level, None, {"run": run}
    )


def _show_pivot(
    request: HttpRequest,
    title: str,
    file_name: str,
    level: Level,
    cube: Cube | None,
    context: dict[str, Any],
) -> HttpResponseBase:
    """Each row links to its facts, if the table is of one `cube`."""
    form, run = style(PivotForm(level, request.GET.dict())), context.get("run")
    context |= {"form": form, "cube": cube}
    try:
        if form.is_valid():
            table = form.pivot(run.pk if run else None)
            if "format" in request.GET:
                return download(request, file_name, table.export())
            shown = Paginator(table.rows[:-1], PAGE).get_page(request.GET.get("page"))
            context["rows"] = [
                (values, cells, cube and _facts_url(cube, form, table.down, values))
                for values, cells in shown
            ]
            context |= {"table": table, "page": shown, "total": table.rows and table.rows[-1][1]}
    except Refusal as refusal:
        form.add_error(None, str(refusal))
    return render(request, "planning/pivot.html", title, **context)


def _facts_url(cube: Cube, form: FilterForm, names: Sequence[str], values: Sequence[str]) -> str:
    narrowed = {name: str(Term(value)) for name, value in zip(names, values, strict=True)}
    text = notation.spell(form.cleaned_data["filter"] | narrowed, ", ")
    return f"{reverse('facts', args=[cube.pk])}?{urlencode({'filter': text})}"
