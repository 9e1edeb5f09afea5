from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from console.kit.forms import style
from console.kit.refusal import Refusal
from console.kit.ui.pages import page, render
from console.kit.ui.stale import Edit
from sla import changes
from sla.forms import AssignmentForm, ReassignForm
from sla.models import Assignment, ServiceLevel
from sla.rules.case import ATTEMPTS
from sla.views import timeline
from sla.views.tables import TimelineTable

BUTTONS = {
    "pause": changes.pause,
    "resume": changes.resume,
    "resolve": changes.resolve,
    "reopen": changes.reopen,
    "retry": changes.retry,
}


@page("sla.view_assignment")
def show(request: HttpRequest, pk: int) -> HttpResponse:
    assignment = get_object_or_404(Assignment, pk=pk)
    form = ReassignForm(initial={"assignee": assignment.assignee})
    return _show(request, assignment, form, Edit(QueryDict(), [form]))


def _show(
    request: HttpRequest, assignment: Assignment, form: ReassignForm, edit: Edit
) -> HttpResponse:
    return render(
        request,
        "sla/assignment.html",
        f"SLA assignment {assignment}",
        assignment=assignment,
        actions=changes.allowed(assignment),
        zone=assignment.service_level.zone,
        attempts=ATTEMPTS,
        time_left=timeline.time_left(assignment),
        working_time_left=timeline.working_time_left(assignment),
        timeline=TimelineTable(timeline.timeline(assignment)),
        hidden=max(assignment.events.count() - timeline.SHOWN, 0),
        form=style(form),
        edit=edit,
    )


@page("sla.add_assignment")
def add(request: HttpRequest) -> HttpResponse:
    form = style(AssignmentForm(request.POST or None))
    if form.is_valid():
        try:
            return redirect(changes.create(str(request.user), **form.cleaned_data))
        except Refusal as refusal:
            form.add_error(refusal.field, str(refusal).removeprefix(f"{refusal.field}: "))
    context = {"form": form, "has_levels": ServiceLevel.objects.exists()}
    return render(request, "sla/add.html", "Add an SLA assignment", **context)


@page("sla.change_assignment")
@require_POST
def change(request: HttpRequest, pk: int) -> HttpResponse:
    assignment, author = get_object_or_404(Assignment, pk=pk), str(request.user)
    action = request.POST.get("action", "")
    try:
        if action in BUTTONS:
            BUTTONS[action](pk, author)
        elif action == "reassign":
            return _reassign(request, pk)
    except Refusal as refusal:
        messages.warning(request, str(refusal))
    return redirect(assignment)


@transaction.atomic
def _reassign(request: HttpRequest, pk: int) -> HttpResponse:
    assignment = get_object_or_404(Assignment.objects.select_for_update(no_key=True), pk=pk)
    edit = Edit(request.POST, [ReassignForm(initial={"assignee": assignment.assignee})])
    form = ReassignForm(edit.data)
    # The page of a resolved one has no form, so the refusal must say why.
    if not form.is_valid() or (edit.differences and not assignment.resolved):
        return _show(request, assignment, form, edit)
    changes.reassign(pk, str(request.user), **form.cleaned_data)
    return redirect(assignment)
