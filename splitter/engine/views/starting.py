"""“Run now” of a job: it asks for the inputs and, for work on a source, counts the rows first."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect

from console.kit.files.export import Export
from console.kit.forms import style
from console.kit.refusal import Alternative, Refusal, Unconfirmed
from console.kit.ui.pages import (
    SENT_BEFORE,
    download,
    is_confirmed,
    page,
    posted_key,
    render,
    user_of,
)
from splitter.engine import component
from splitter.engine.inputs import Inputs
from splitter.engine.models import Job, Look, Run
from splitter.engine.start import can_try, distribute_data, look_at
from splitter.engine.views.input_forms import InputsForm


@page("engine.start_run")
def ask_for_inputs(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    job.require_open_to(user_of(request))
    posted = (request.POST, request.FILES) if request.method == "POST" else ()
    form = style(InputsForm(job, *posted))
    context = {"job": job, "form": form, "counts_first": _can_be_counted(job)}
    try:
        if form.is_valid():
            return go_on(request, job, form.cleaned_data)
    except Unconfirmed as question:
        if not request.FILES:
            raise
        context["question"] = question  # The usual page of a question could not post a file again.
    return render(request, "engine/job_inputs.html", f"Run {job}", **context)


@page("engine.start_run")
def look_before_starting(request: HttpRequest, pk: int) -> HttpResponse:
    look = get_object_or_404(Look, pk=pk, run__user=request.user)
    job, user = look.job, user_of(request)
    started = Run.objects.filter(idempotency_key=look.start_key).first()
    if look.revision != job.revision:
        outcome = f"which started run {started.pk}" if started else "so nothing was started"
        raise Refusal(
            f"{job} has been edited since this count, {outcome}.",
            alternatives=[Alternative("Back to the job", job.get_absolute_url())],
        )
    if request.method == "POST" and started:
        messages.info(request, SENT_BEFORE)
        return redirect(started)
    if request.method == "POST" and request.POST.get("action") == "rehearse":
        return redirect("look", look_at(job, user, look.run.inputs, start_key=look.start_key).pk)
    if request.method == "POST":
        return _start(request, job, look.run.inputs, look.start_key)
    work = component.find(job.component)
    context = {
        "job": job,
        "started": started,
        "rehearsal": look.run,
        "component": work,
        "settings": work.settings_type.of(look.run),
        "can_try": can_try(work, job.approval),
    }
    return render(request, "engine/job_look.html", f"Run {job}?", **context)


@page("engine.view_run")
def download_input(request: HttpRequest, pk: int, name: str) -> HttpResponseBase:
    inputs = get_object_or_404(Run, pk=pk).inputs
    if name not in inputs:
        raise Http404
    return download(request, name, Export([name], zip(inputs[name].texts, strict=True)))


def go_on(request: HttpRequest, job: Job, inputs: Inputs) -> HttpResponse:
    if _can_be_counted(job):
        return redirect("look", look_at(job, user_of(request), inputs, only_counts=True).pk)
    return _start(request, job, inputs, posted_key(request))


def _start(request: HttpRequest, job: Job, inputs: Inputs, key: str) -> HttpResponse:
    user, attended = user_of(request), not is_confirmed(request)
    return redirect(distribute_data(job.request, user, key, job, inputs=inputs, attended=attended))


def _can_be_counted(job: Job) -> bool:
    return bool(component.find(job.component).rehearsal(job.request, only_counts=True))
