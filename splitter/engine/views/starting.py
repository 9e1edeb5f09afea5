"""“Run now” of a job: it asks for the inputs and, for work on a source, counts the rows first."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from console.kit.forms import style
from console.kit.refusal import Alternative, Refusal
from console.kit.ui.pages import is_confirmed, page, posted_key, render, user_of
from splitter.engine import component
from splitter.engine.inputs import Inputs
from splitter.engine.models import Job, Look
from splitter.engine.start import distribute_data, look_at, require_open
from splitter.engine.views.input_forms import InputsForm


@page("engine.start_run")
def ask_for_inputs(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    require_open(job, user_of(request))
    posted = (request.POST, request.FILES) if request.method == "POST" else ()
    form = style(InputsForm(job, *posted))
    if form.is_valid():
        return go_on(request, job, form.cleaned_data)
    context = {"job": job, "form": form, "counts_first": _can_be_counted(job)}
    return render(request, "engine/job_inputs.html", f"Run {job}", **context)


@page("engine.start_run")
def look_before_starting(request: HttpRequest, pk: int) -> HttpResponse:
    look = get_object_or_404(Look, pk=pk, run__user=request.user)
    job, user = look.job, user_of(request)
    if look.revision != job.revision:
        raise Refusal(
            f"{job} has been edited since this count, so nothing was started.",
            alternatives=[Alternative("Back to the job", job.get_absolute_url())],
        )
    if request.method == "POST" and request.POST.get("action") == "rehearse":
        return redirect("look", look_at(job, user, look.run.inputs).pk)
    if request.method == "POST":
        return _start(request, job, look.run.inputs, f"look {look.run.uuid}")
    work = component.find(job.component)
    context = {"job": job, "rehearsal": look.run, "component": work}
    return render(request, "engine/job_look.html", f"Run {job}?", **context)


def go_on(request: HttpRequest, job: Job, inputs: Inputs) -> HttpResponse:
    if _can_be_counted(job):
        return redirect("look", look_at(job, user_of(request), inputs, only_counts=True).pk)
    return _start(request, job, inputs, posted_key(request))


def _start(request: HttpRequest, job: Job, inputs: Inputs, key: str) -> HttpResponse:
    user, attended = user_of(request), not is_confirmed(request)
    return redirect(distribute_data(job.request, user, key, job, inputs=inputs, attended=attended))


def _can_be_counted(job: Job) -> bool:
    return bool(component.find(job.component).rehearsal(job.request, only_counts=True))
