import django_tables2 as tables
from django.db.models import F
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from console.kit.files.export import Export
from console.kit.refusal import Refusal
from console.kit.ui.pages import download, page, posted_key, render, user_of
from console.kit.ui.tables import NumberColumn, Table
from splitter.assignment.models import Change, Tally
from splitter.assignment.models.people import id_of
from splitter.assignment.runs import undo
from splitter.engine.models import Run
from splitter.engine.start import undo_run
from splitter.engine.states import RunState


class TallyTable(Table):
    who = tables.Column("Person", linkify=lambda record: _changes_of(record))
    gained = NumberColumn("Gains")
    lost = NumberColumn("Loses")
    net = NumberColumn()

    class Meta:
        order_by = "-gained"
        empty_text = "Nobody gains or loses a record."


def _changes_of(tally: Tally) -> str:
    listing = reverse("admin:assignment_change_changelist")
    return f"{listing}?run={tally.run_id}&person={tally.person_id}"


@page("assignment.view_change")
def report(request: HttpRequest, pk: int) -> HttpResponseBase:
    run = get_object_or_404(Run, pk=pk)
    tallies = Tally.objects.filter(run=run).annotate(who=id_of("person_id"))
    tallies = tallies.filter(who__icontains=request.GET.get("q", ""))
    tallies = tallies.exclude(gained=0, lost=0).annotate(net=F("gained") - F("lost"))
    if "format" in request.GET:
        rows = tallies.order_by("who").values_list("who", "gained", "lost", "net")
        return download(
            request, f"run-{pk}-by-person", Export(["person", "gains", "loses", "net"], rows)
        )
    table = TallyTable(tallies, orderable=True)
    tables.RequestConfig(request, paginate={"per_page": 50}).configure(table)
    title = "What run {} would change" if undo.is_reporting(run) else "What run {} changed"
    return render(request, "assignment/report.html", title.format(pk), run=run, table=table)


@page("engine.start_run")
def revert(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    if run.state != RunState.PAUSED and (problem := undo.revert_obstacle(run)):
        raise Refusal(problem)
    if request.method == "POST":
        return redirect(undo_run(run, user_of(request), posted_key(request)))
    context = {"run": run, "count": Change.objects.filter(run=run).count()}
    return render(request, "assignment/revert.html", f"Undo run {pk}?", **context)
