from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.views.decorators.http import require_POST

from console.kit.forms import style
from console.kit.refusal import Refusal
from console.kit.ui.pages import page, posted_key, render, user_of
from splitter.engine import component
from splitter.engine.models import Run
from splitter.engine.start import undo_run
from splitter.sources.tables.frozen import TableSettings
from splitter.statement.table import picker, undo
from splitter.statement.table.forms import TableParameters

PREFIX = "p"
# What was chosen for one table means nothing for another.
CHOSEN_FOR_THE_TABLE = ("set", "children", "key")


@page("statement.write_sql")
@require_POST
def table_fields(request: HttpRequest) -> HttpResponse:
    """Lays the form's fields out again for the chosen source or table, and checks nothing yet."""
    posted = TableParameters(request.POST, prefix=PREFIX)
    typed = {name: posted[name].data for name in posted.fields}
    typed |= dict.fromkeys(CHOSEN_FOR_THE_TABLE)
    if request.POST.get("changed") == "source":
        typed["table"] = ""
    form = style(TableParameters(initial=typed, prefix=PREFIX, use_required_attribute=False))
    context = {"editor": {"parameters": form}}
    return TemplateResponse(request, "statement/table_fields.html", context)


@page("statement.write_sql")
@require_POST
def table_matches(request: HttpRequest) -> HttpResponse:
    form = TableParameters(request.POST, prefix=PREFIX)
    try:
        typed = (form.fields[name].clean(form[name].data) for name in ("source", "table", "where"))
        context: dict[str, object] = {"matches": picker.matches(*typed)}
    except ValidationError as error:
        context = {"problem": error.messages[0]}
    except Refusal as refusal:
        context = {"problem": str(refusal)}
    return TemplateResponse(request, "statement/table_matches.html", context)


@page("engine.start_run")
def undo_table(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk, component_name="table")
    component.find(undo.UndoTable.name).authorize(undo.request_for(run), user_of(request), False)
    if request.method == "POST":
        return redirect(undo_run(run, user_of(request), posted_key(request)))
    if problem := undo.obstacle(run):
        raise Refusal(problem)
    context = {
        "run": run,
        "settings": TableSettings.of(run),
        "count": run.counters()["rows_affected"],
        "earlier": run.undone_by(),
    }
    return render(request, "statement/undo.html", f"Undo run {pk}?", **context)
