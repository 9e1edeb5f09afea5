import json
from dataclasses import replace
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.utils.functional import SimpleLazyObject
from django.views.decorators.http import require_POST

from console.kit.forms import style
from console.kit.refusal import Alternative, Refusal
from console.kit.ui.listing import COUNT_ALL, MOST_COUNTED
from console.kit.ui.pages import is_confirmed, page, posted_key, refusal_as_message, render, user_of
from console.kit.ui.stale import Edit
from splitter.engine import component
from splitter.engine.chunks import takeover
from splitter.engine.models import Attempt, Job, Run, Server
from splitter.engine.request import Request
from splitter.engine.runs import approval, control, notices, overlap, summary, window
from splitter.engine.start import authorized, distribute_data
from splitter.engine.states import Priority
from splitter.engine.views import charts
from splitter.engine.views.forms import PaceForm
from splitter.engine.views.parameters import asked_for
from splitter.engine.views.tables import EventTable, FailureTable, TaskTable, in_units, size_of

SHOWN = 12


@page("engine.view_run")
def run_page(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run.objects.with_progress(), pk=pk)
    if "HX-Request" in request.headers:
        context = _live_context(run, user_of(request))
        return TemplateResponse(request, "engine/run_live.html", context)
    form = _pace_form(run)
    return _show(request, run, form, Edit(QueryDict(), [form]))


@page("engine.control_run")
@require_POST
def control_run(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    action = request.POST.get("action", "")
    with refusal_as_message(request):
        if action not in control.ACTIONS:
            return _tune(request, pk)
        control.act(action, pk, is_confirmed(request), user_of(request))
    return redirect(run)


@page(approval.PERMISSION)
@require_POST
def decide_on_run(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    with refusal_as_message(request):
        if (action := request.POST.get("action")) in control.DECISIONS:
            control.act(action, pk, user=user_of(request))
    return redirect(run)


@page("engine.start_run")
def run_again(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run.objects.with_progress(), pk=pk)
    wanted, job = _again(run, user_of(request))
    # Runs that took each other over have done the work between them.
    family = run.last_successor().lineage()
    if request.method == "POST":
        # This page has given the facts about these runs, but about no other.
        told = is_confirmed(request) or overlap.half_done(run.subjects) in family
        user, key = user_of(request), posted_key(request)
        return redirect(
            distribute_data(wanted, user, key, job, inputs=run.inputs, attended=not told)
        )
    countable = not any(each.purged for each in family)
    # A large run is counted by a second request, so that the page need not wait for it.
    counted = countable and (
        sum(each.total for each in family) <= MOST_COUNTED or COUNT_ALL in request.GET
    )
    done = takeover.count_done(family)
    repeats = component.of(run).repeats(run) if counted else None
    context = {
        "run": run,
        "component": component.of(run),
        "family": [each.pk for each in reversed(family)],
        "done": done,
        "size": in_units(done, run),
        "repeats": repeats,
        "counts_later": countable and not counted,
    }
    return render(request, "engine/run_again.html", f"Run {pk} again?", **context)


@page("engine.drain_server")
@require_POST
def drain_server(request: HttpRequest, pk: int) -> HttpResponse:
    control.set_drained(get_object_or_404(Server, pk=pk), request.POST.get("action") == "drain")
    return redirect("admin:engine_server_changelist")


def _show(request: HttpRequest, run: Run, pace_form: PaceForm, edit: Edit) -> HttpResponse:
    return render(
        request,
        "engine/run.html",
        f"{run}: {run.title}",
        pace_form=style(pace_form),
        edit=edit,
        asked=asked_for(run.request, with_options=False),
        request_json=json.dumps(run.request_data, indent=2, ensure_ascii=False),
        **_live_context(run, user_of(request)),
    )


def _pace_form(run: Run, data: QueryDict | None = None) -> PaceForm:
    pace = {
        "priority": Priority(run.priority).name.lower(),
        "rate_limit": run.rate_limit,
        "failure_limit": run.failure_limit,
    }
    return PaceForm(data, initial=pace, unit=component.of(run).unit)


def _tune(request: HttpRequest, pk: int) -> HttpResponse:
    with transaction.atomic():
        run = Run.objects.lock(pk)
        edit = Edit(request.POST, [_pace_form(run)])
        form = _pace_form(run, edit.data)
        if run.ended_at and not run.can_be_retried:
            raise Refusal(f"{run} has ended.")
        if form.is_valid() and not edit.differences:
            typed = form.cleaned_data
            # An empty field lifts the rate limit.
            control.tune(pk, typed["rate_limit"] or 0, typed["priority"], typed["failure_limit"])
            return redirect(run)
    return _show(request, summary.find_run(pk), form, edit)


def _again(run: Run, user: User) -> tuple[Request, Job | None]:
    """Gives what would run it again, if the user may start that."""
    wanted = component.settings_of(run).request_again(replace(run.request, take_over=None))
    job = _job_that_asks_for(run, wanted)
    wanted = job.request if job else wanted
    authorized(wanted, user, job, run.inputs if job else {})
    return wanted, job


def _may_run_again(run: Run, user: User) -> bool:
    if not run.ended_at or run.undoes_id or component.of(run).is_rehearsal:
        return False
    try:
        wanted, _ = _again(run, user)
        # No form could correct such a request, as when an import's file is gone.
        if not (work := component.of(run)).listed:
            work.freeze(wanted)
    except (PermissionDenied, Refusal):
        return False
    return user.has_perm("engine.start_run")


def _job_that_asks_for(run: Run, wanted: Request) -> Job | None:
    """Gives the run's job, unless it has been edited so that it would do something else."""
    if not (job := run.original_job()):
        return None
    declared = {name: each.type for name, each in run.inputs.items()}
    if job.inputs == declared:
        request = (
            component.of(run).with_inputs(job.request, run.inputs) if declared else job.request
        )
        if request.dump() == wanted.dump():
            return job
    if job.approval or job.groups or job.window or job.pause_after or job.max_keys:
        # As a request without a job, it would run with none of the job's precautions.
        raise Refusal(
            f"{job} has been edited since, or this run corrected it. Start it from its own page.",
            alternatives=[Alternative("Show the job", job.get_absolute_url())],
        )
    return None


def _live_context(run: Run, user: User) -> dict[str, Any]:
    rate, left = charts.pace(run)
    tasks = run.tasks.exclude(step=None).select_related("step").defer("step__context")
    job = run.original_job()
    may_go_on = job is None or job.is_open_to(user)
    actions = control.allowed_actions(run)
    undoing = notices.undoing(run)
    # Undoing a paused run cancels it first.
    needed = ["engine.start_run"] if run.ended_at else ["engine.start_run", "engine.control_run"]
    # After an undo, doing only the rest would leave out the rows that were restored.
    may_do_the_rest = may_go_on and not undoing
    can_be_undone = run.is_at_rest and not (undoing and undoing.leaves_nothing)
    return {
        "run": run,
        "component": component.of(run),
        "settings": SimpleLazyObject(lambda: component.settings_of(run)),
        "step": run.steps.defer("context").last(),
        "rate": rate and round(rate),
        "left": left,
        "size": size_of(run),
        "notes": summary.notes(run),
        "counters": run.counters(),
        "cannot_approve": approval.obstacle(run, user) if run.approval else "",
        "is_for_a_schedule": run.approval != approval.BY_HAND,
        "actions": [each for each in actions if may_do_the_rest or each not in control.GOING_ON],
        "may_go_on": may_go_on,
        "may_run_again": _may_run_again(run, user),
        "undoing": undoing,
        "may_undo": can_be_undone and may_go_on and user.has_perms(needed),
        "to_approve": asked_for(run.request) if run.approval else [],
        "is_outside_window": run.is_working and window.why_closed(run),
        "can_take_over": may_do_the_rest and run.done < run.total and not takeover.obstacle(run),
        "activity": Attempt.objects.filter(task__run=run, ended_at=None)
        .exclude(activity="")
        .first(),
        "lanes": charts.timeline(run),
        "throughput": charts.throughput(run),
        "tasks": TaskTable(tasks[:200], empty_text="Nothing has been dealt to tasks."),
        "events": EventTable(run.events.reverse()[:SHOWN], empty_text="The log was purged."),
        "failures": FailureTable(run.failures.all()[:SHOWN]),
        "failure_count": run.failures.count(),
    }
