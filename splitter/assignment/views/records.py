from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from console.kit.ui.pages import page, refusal_as_message
from splitter.assignment import manual
from splitter.assignment.forms import ManualForm
from splitter.records.models import Record


@page("assignment.change_assignment")
@require_POST
def assign_by_hand(request: HttpRequest, pk: int) -> HttpResponse:
    assign_as_posted(request, get_object_or_404(Record, pk=pk))
    return redirect("admin:records_record_change", pk)


def assign_as_posted(request: HttpRequest, record: Record) -> None:
    form = ManualForm(request.POST)
    if not form.is_valid():
        messages.error(request, "Nobody was assigned. Choose a person.")
    elif "remove" in request.POST:
        manual.unassign(record, form.cleaned_data["person"])
    else:
        with refusal_as_message(request):
            manual.assign(record, **form.cleaned_data)
