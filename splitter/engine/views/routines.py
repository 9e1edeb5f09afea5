"""The pages of jobs and chains."""

import json
from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.views.decorators.http import require_POST

from console.kit.ui.pages import is_confirmed, page, posted_key, refusal_as_message, render, user_of
from console.kit.ui.stale import version_of, was_edited
from splitter.engine import component
from splitter.engine.models import Chain, ChainRun, Job, Run
from splitter.engine.models.routine import Routine
from splitter.engine.routines import chains, schedules
from splitter.engine.runs import approval
from splitter.engine.states import ProcessState
from splitter.engine.views import starting
from splitter.engine.views.chain_diagram import draw
from splitter.engine.views.parameters import asked_for
from splitter.engine.views.tables import OutcomeTable, ProcessTable

RECENT = 30


@page("engine.view_job")
def job_page(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    return render(
        request,
        "engine/job.html",
        f"Job: {job}",
        component=component.find_or_blank(job.component),
        is_closed=not job.is_open_to(user_of(request)),
        schedule_approval=_schedule_approval(job),
        asked=asked_for(job.request),
        request_json=json.dumps(job.request.dump(), indent=2, ensure_ascii=False),
        **_history(job, list(job.runs.defer("frozen").prefetch_related("undos")[:RECENT])),
    )


@page("engine.view_chain")
def chain_page(request: HttpRequest, pk: int) -> HttpResponse:
    chain = get_object_or_404(Chain, pk=pk)
    processes = chain.processes.select_related("job")
    looks = {
        each.name: {
            "tone": "idle",
            "caption": component.find_or_blank(each.job.component).label or each.job.component,
            "url": each.job.get_absolute_url(),
        }
        for each in processes
    }
    picture = draw([each.node for each in processes], looks)
    context = _history(chain, list(chain.runs.all()[:RECENT]))
    context["is_closed"] = not all(each.job.is_open_to(user_of(request)) for each in processes)
    return render(request, "engine/chain.html", f"Chain: {chain}", picture=picture, **context)


@page("engine.start_run")
@require_POST
def act_on_job(request: HttpRequest, pk: int) -> HttpResponse:
    return _act(request, get_object_or_404(Job, pk=pk))


@page("engine.start_run")
@require_POST
def act_on_chain(request: HttpRequest, pk: int) -> HttpResponse:
    return _act(request, get_object_or_404(Chain, pk=pk))


@page("engine.view_chainrun")
def chain_run_page(request: HttpRequest, pk: int) -> HttpResponse:
    chain_run = get_object_or_404(ChainRun, pk=pk)
    processes = list(chain_run.processes.all())
    runs = Run.objects.with_progress().in_bulk([each.run_id for each in processes])
    looks = {}
    for each in processes:
        run = runs.get(each.run_id)
        look = {"tone": each.status.tone, "caption": str(each.status.label)}
        if run and each.state == ProcessState.RUNNING:
            look = {"tone": run.status.tone, "caption": f"{run.status.label}, {run.percent}%"}
        looks[each.name] = {**look, "url": run.get_absolute_url() if run else ""}
    context = {
        "chain_run": chain_run,
        "picture": draw([each.node for each in processes], looks),
        "table": ProcessTable(processes),
        "actions": chains.allowed_actions(chain_run),
    }
    return render(request, "engine/chain_run.html", f"{chain_run}: {chain_run.title}", **context)


@page("engine.control_run")
@require_POST
def control_chain_run(request: HttpRequest, pk: int) -> HttpResponse:
    chain_run = get_object_or_404(ChainRun, pk=pk)
    with refusal_as_message(request):
        if request.POST.get("action") == "cancel":
            chains.cancel(pk)
        elif request.POST.get("action") == "restart":
            chains.restart(pk, user_of(request), is_confirmed(request))
    return redirect(chain_run)


@page("engine.view_job")
def next_times(request: HttpRequest) -> HttpResponse:
    typed = Chain(**{name: request.GET.get(name, "").strip() for name in ("schedule", "time_zone")})
    try:
        typed.clean()
        context = _times(typed)
    except ValidationError as error:
        context = {"problem": error.messages[0]}
    return TemplateResponse(request, "engine/next_times.html", context)


def _schedule_approval(job: Job) -> Run | None:
    if not (job.approval and job.schedule):
        return None
    scope = approval.scope_of(job, job.read_inputs(job.schedule_inputs), approval.OWN_SCHEDULE)
    return approval.standing(job, scope)


def _act(request: HttpRequest, routine: Job | Chain) -> HttpResponse:
    action = request.POST.get("action", "")
    if action not in ("pause", "resume"):
        return _run_now(request, routine)
    if not request.user.has_perm("engine.control_run"):
        raise PermissionDenied
    schedules.set_paused(routine, action == "pause")
    return redirect(routine)


def _run_now(request: HttpRequest, routine: Job | Chain) -> HttpResponse:
    if was_edited(request, routine, _version(routine)):
        return redirect(routine)
    if isinstance(routine, Chain):
        user, key = user_of(request), posted_key(request)
        return redirect(chains.start(routine, user, key, attended=not is_confirmed(request)))
    return (
        redirect("job_inputs", routine.pk)
        if routine.inputs
        else starting.go_on(request, routine, {})
    )


def _version(routine: Job | Chain) -> str:
    if isinstance(routine, Job):
        return str(routine.revision)
    processes = routine.processes.select_related("job")
    return version_of(
        *((each.node, each.inputs, each.job_id, each.job.revision) for each in processes)
    )


def _times(routine: Routine) -> dict[str, Any]:
    zone = ZoneInfo(routine.zone) if routine.schedule else None
    return {
        "meaning": routine.schedule_in_words,
        "times": [f"{each.astimezone(zone):%a %Y-%m-%d %H:%M %Z}" for each in routine.upcoming()],
    }


def _history(routine: Job | Chain, runs: Sequence[Run | ChainRun]) -> dict[str, Any]:
    longest = max((run.seconds for run in runs), default=0) or 1
    return {
        "routine": routine,
        "version": _version(routine),
        "schedule_problem": schedules.problem_of(routine),
        "outcomes": OutcomeTable(runs, empty_text="It has not run yet."),
        "trend": [(run, round(100 * run.seconds / longest)) for run in reversed(runs)],
        "longest": longest,
        **_times(routine),
    }
