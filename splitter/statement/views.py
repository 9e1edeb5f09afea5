from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.views.decorators.http import require_POST

from console.kit.audit import log_action
from console.kit.refusal import Refusal
from console.kit.ui.pages import page, user_of
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.runs.summary import why_waiting
from splitter.engine.start import distribute_data
from splitter.records.forms import RequestEditor
from splitter.statement import contacts
from splitter.statement.models import Contact
from splitter.statement.rehearsal import samples
from splitter.statement.rehearsal.component import request_for
from splitter.statement.rehearsal.frozen import rehearsable

NEEDS_VALUES = (
    "The SQL has a :name, which needs a value. Declare it among a job's inputs and save the job. "
    "Its “Run now” then asks for the value, and offers a rehearsal."
)


@page("statement.test_source")
@require_POST
def test_source(request: HttpRequest, pk: int) -> HttpResponse:
    contact = get_object_or_404(Contact, pk=pk)
    if not contacts.ask(Contact.objects.filter(pk=pk)):
        messages.warning(request, f"Server {contact.server} is offline, and cannot test it.")
    else:
        log_action(contact, "Test")
    return redirect("admin:statement_contact_changelist")


@page("engine.start_run", "statement.write_sql")
@require_POST
def rehearse(request: HttpRequest) -> HttpResponse:
    """Takes the form of Distribute Data or of a job, as it stands."""
    try:
        work = rehearsable(request.GET.get("component", "statement"))
        editor = RequestEditor(work, request.POST, Request(work.name))
        if not (wanted := editor.request()):
            fields = [*editor.parameters, *editor.form]
            problems = [f"{field.label}: {error}" for field in fields for error in field.errors]
            return _result(request, problems=problems)
        run = distribute_data(request_for(work.with_inputs(wanted, {})), user_of(request))
    except Refusal as refusal:
        return _result(request, problems=[NEEDS_VALUES if refusal.field == "inputs" else refusal])
    return _result(request, run=run)


@page("engine.view_run")
def rehearsal_result(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk, component_name="rehearsal")
    sample = samples.claim_for(run, user_of(request))
    problems = filter(None, [run.error])
    return _result(request, run=run, waiting=why_waiting(run), problems=problems, sample=sample)


def _result(request: HttpRequest, **context: Any) -> HttpResponse:
    return TemplateResponse(request, "statement/rehearsal.html", context)
