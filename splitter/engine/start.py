"""Where every run begins."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypeVar

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models.functions import Now

from console.kit import sql
from console.kit.audit import log_action
from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.authoring import OwnCode
from splitter.engine.chunks import takeover
from splitter.engine.component import Component, Settings
from splitter.engine.inputs import Inputs
from splitter.engine.models import ChainRun, Configuration, Job, Look, Run, RunInput, Task
from splitter.engine.preferences import FAILURE_LIMIT
from splitter.engine.request import OPTIONAL_KEYS, Request
from splitter.engine.rules.split import ANY_SERVER
from splitter.engine.runs import approval, control, overlap, wakeups
from splitter.engine.states import Priority, RunState, TaskState

R = TypeVar("R", Run, ChainRun)


@transaction.atomic
def distribute_data(
    request: Request,
    user: User | None = None,
    key: str = "",
    job: Job | None = None,
    *,
    inputs: Inputs | None = None,
    attended: bool = False,
    confirmed: bool = False,
    schedule: str = "",
) -> Run:
    """Starts a run. Every screen, command and schedule does so through this function.

    Within a caller's transaction, the run exists only if that commits. A repeated `key`
    returns the run that it started the first time.

    A start is `attended` if a person is at a screen. That person is asked before a new run repeats
    one that stopped half done, whereas a script or a schedule means what it says. `schedule` names
    the schedule that starts it, if one does.
    """
    if inputs is None and job:
        inputs = job.read_inputs({})
    elif inputs is None:
        # A corrected request goes on with the same values.
        corrected = Run.objects.filter(pk=request.take_over).first() if request.take_over else None
        inputs = corrected.inputs if corrected else {}
    request = authorized(request, user, job, inputs)
    if started := started_with(key, Run):
        return started
    request = component.find(request.component).stand_in(request)
    work = component.find(request.component)
    settings = work.freeze(request)
    earlier = takeover.claim(request) if request.take_over else None
    for other in filter(None, [earlier, _undone_by(settings)]):
        other.require_open_to(user)
    subjects = overlap.subjects_of(work.name, settings, job.pk if job else None, inputs)
    subjects = sorted({*subjects, *(earlier.subjects if earlier else [])})
    active = overlap.lock_and_find_active(subjects)
    must_ask = not (active or confirmed or settings.is_harmless_to_repeat)
    if must_ask and attended and not earlier:
        overlap.ask_if_half_done(subjects, user)
    run = _new_run(work, request, settings, user, job)
    run.takes_over, run.subjects, run.idempotency_key = earlier, subjects, key
    run.confirmed_at = Now() if confirmed else None
    _plan_rollout(run, inputs, schedule)
    _store(run, inputs)
    # `begin` comes before the refusal of an overlap, because its own refusal says more.
    work.begin(run, user, again=False, confirmed=confirmed)
    if active:
        raise overlap.busy_with(active)
    if must_ask and earlier:
        overlap.ask_if_done_since(run)
    if run.state == RunState.AWAITING_APPROVAL:
        rehearsal = _start_rehearsal(request, user, inputs, not can_try(work, needs_approval=True))
        Run.objects.filter(pk=run.pk).update(rehearsal=rehearsal)
        approval.ask(run)
    return run


@transaction.atomic
def check_start(job: Job, user: User | None, inputs: Inputs) -> None:
    """Refuses as a start of the job would, and leaves nothing behind."""
    request = authorized(job.request, user, job, inputs)
    request = component.find(request.component).stand_in(request)
    work = component.find(request.component)
    settings = work.freeze(request)
    run = _new_run(work, request, settings, user, job)
    # No rollback gives a number back, and the numbers of runs should have no gaps.
    run.pk = -job.pk
    run.save(force_insert=True)
    work.begin(run, user, again=False, confirmed=False)
    transaction.set_rollback(True)


def run_job(
    job: Job, user: User | None = None, key: str = "", inputs: Mapping[str, Any] | None = None
) -> Run:
    return distribute_data(job.request, user, key, job, inputs=job.read_inputs(inputs or {}))


@transaction.atomic
def look_at(
    job: Job, user: User | None, inputs: Inputs, only_counts: bool = False, start_key: str = ""
) -> Run:
    """Counts or rehearses a job as it is saved. Whoever may start it may do so."""
    request = authorized(job.request, user, job, inputs)
    only_counts = only_counts or not can_try(component.find(job.component), job.approval)
    if not (run := _start_rehearsal(request, user, inputs, only_counts)):
        raise Refusal(f"Only work on a data source can be rehearsed, and this is {job.component}.")
    start_key = start_key or f"look {run.uuid}"
    Look.objects.create(run=run, job=job, revision=job.revision, start_key=start_key)
    return run


def can_try(work: Component[Any], needs_approval: bool) -> bool:
    """Says whether a rehearsal may do more than count.

    A user's own code may do what no rollback takes back, so it waits for the approval too.
    """
    return not (work.one_by_one or (needs_approval and isinstance(work, OwnCode)))


@transaction.atomic
def undo_run(run: Run, user: User | None = None, key: str = "") -> Run:
    """Starts the run that undoes this one. A paused run, as after a trial, is cancelled first.

    If the undo is refused, the run stays paused.
    """
    run = Run.objects.get(pk=run.pk)
    request = component.of(run).undo(run)
    run.require_open_to(user)
    if run.state == RunState.PAUSED:
        authorized(request, user, None, {})
        if user and not user.has_perm("engine.control_run"):
            raise PermissionDenied
        control.cancel(run.pk)
    return distribute_data(request, user, key)


def authorized(request: Request, user: User | None, job: Job | None, inputs: Inputs) -> Request:
    """Gives the request with its inputs, if the user may start it."""
    work = component.find(request.component)
    if job:
        job.require_open_to(user)
    if inputs:
        request = work.with_inputs(request, inputs)
    if user:
        work.authorize(request, user, saved=job is not None)
    for name in OPTIONAL_KEYS:
        if getattr(request, name) and name not in work.request_keys:
            raise Refusal(f"{work.name} takes no {name.replace('_', ' ')}.", name)
    return request


def started_with(key: str, model: type[R]) -> R | None:
    """Finds the run or chain run that an idempotency key has started.

    It locks the key until the transaction ends, so that of two requests only one starts anything.
    """
    if not key:
        return None
    sql.lock(key)
    return model.objects.filter(idempotency_key=key).first()


def _undone_by(settings: Settings) -> Run | None:
    return Run.objects.filter(pk=settings.undone_run).first() if settings.undone_run else None


def _new_run(
    work: Component[Any], request: Request, settings: Settings, user: User | None, job: Job | None
) -> Run:
    preferred = work.configuration_preference and work.configuration_preference.get()
    configuration = request.configuration or settings.default_configuration or preferred or ""
    failure_limit = FAILURE_LIMIT.get() if work.has_failure_limit else None
    return Run(
        title=(job.name if job else settings.title(work.label or work.name))[:200],
        job=job,
        component_name=work.name,
        request_data=request.dump(),
        layout_data=asdict(Configuration.objects.layout(configuration)),
        frozen=settings.model_dump(),
        needs=[f"component {work.name}", *settings.needs],
        priority=Priority.named(request.priority),
        failure_limit=request.failure_limit or failure_limit,
        rate_limit=request.rate_limit,
        undoes_id=settings.undone_run,
        user=user,
    )


def _plan_rollout(run: Run, inputs: Inputs, schedule: str) -> None:
    """Gives the run its job's precautions. A corrected request keeps those of the earlier run."""
    if job := run.job:
        run.window, run.time_zone = job.window, job.zone
        run.pause_after, run.max_keys = job.pause_after, job.max_keys
        run.approval = approval.scope_of(job, inputs, schedule) if job.approval else ""
    elif earlier := run.takes_over:
        run.window, run.time_zone = earlier.window, earlier.time_zone
        run.pause_after, run.max_keys = earlier.pause_after, earlier.max_keys
        run.approval = approval.BY_HAND if earlier.approval else ""
    if approved := approval.standing(run.job, run.approval):
        run.approved_by, run.approved_at = approved.approved_by, approved.approved_at
    elif run.approval:
        run.state = RunState.AWAITING_APPROVAL


def _store(run: Run, inputs: Inputs) -> None:
    run.save()
    RunInput.objects.bulk_create(
        RunInput(run=run, name=name, type=each.type, texts=each.texts, shown=str(each))
        for name, each in inputs.items()
    )
    is_waiting = run.state == RunState.AWAITING_APPROVAL
    state = TaskState.PAUSED if is_waiting else TaskState.QUEUED
    Task.objects.create(run=run, server=ANY_SERVER, state=state)
    run.log(f"Requested by {run.user}." if run.user else "Requested.")
    shown = {f"input {name}": (None, each) for name, each in inputs.items()}
    log_action(run, "Start", request=(None, run.title), **shown)
    wakeups.wake_on_commit([ANY_SERVER])


def _start_rehearsal(
    request: Request, user: User | None, inputs: Inputs, only_counts: bool
) -> Run | None:
    """The caller has authorised the request itself, which then stands for its rehearsal too."""
    if not (rehearsal := component.find(request.component).rehearsal(request, only_counts)):
        return None
    work = component.find(rehearsal.component)
    run = _new_run(work, rehearsal, work.freeze(rehearsal), user, None)
    _store(run, inputs)
    return run
