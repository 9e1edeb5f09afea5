"""Where every run begins."""

from dataclasses import asdict
from typing import TypeVar

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models.functions import Now

from console.kit import sql
from console.kit.audit import log_action
from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.chunks import takeover
from splitter.engine.models import ChainRun, Configuration, Job, Run, Task
from splitter.engine.preferences import FAILURE_LIMIT
from splitter.engine.request import OPTIONAL_KEYS, Request
from splitter.engine.rules.split import ANY_SERVER
from splitter.engine.runs import overlap, wakeups
from splitter.engine.states import Priority

R = TypeVar("R", Run, ChainRun)


@transaction.atomic
def distribute_data(
    request: Request,
    user: User | None = None,
    key: str = "",
    job: Job | None = None,
    *,
    attended: bool = False,
    confirmed: bool = False,
) -> Run:
    """Starts a run. Every screen, command and schedule does so through this function.

    Within a caller's transaction, the run exists only if that commits. A repeated `key`
    returns the run that it started the first time.

    A start is `attended` if a person is at a screen. That person is asked before a new run repeats
    one that stopped half done, whereas a script or a schedule means what it says.
    """
    work = component.find(request.component)
    if user:
        work.authorize(request, user, saved=job is not None)
    if started := started_with(key, Run):
        return started
    for name in OPTIONAL_KEYS:
        if getattr(request, name) and name not in work.request_keys:
            raise Refusal(f"{work.name} takes no {name.replace('_', ' ')}.", name)
    settings = work.freeze(request)
    earlier = takeover.claim(request) if request.take_over else None
    subjects = overlap.subjects_of(work.name, settings, job.pk if job else None)
    subjects = sorted({*subjects, *(earlier.subjects if earlier else [])})
    active = overlap.lock_and_find_active(subjects)
    must_ask = not (active or confirmed or settings.is_harmless_to_repeat)
    if must_ask and attended and not earlier:
        overlap.ask_if_half_done(subjects, user)
    preferred = work.configuration_preference and work.configuration_preference.get()
    configuration = request.configuration or settings.default_configuration or preferred or ""
    failure_limit = FAILURE_LIMIT.get() if work.has_failure_limit else None
    run = Run.objects.create(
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
        takes_over=earlier,
        subjects=subjects,
        confirmed_at=Now() if confirmed else None,
        idempotency_key=key,
        user=user,
    )
    # `begin` comes before the refusal of an overlap, because its own refusal says more.
    work.begin(run, user, again=False, confirmed=confirmed)
    if active:
        raise overlap.busy_with(active)
    if must_ask and earlier:
        overlap.ask_if_done_since(run)
    Task.objects.create(run=run, server=ANY_SERVER)
    run.log(f"Requested by {user}." if user else "Requested.")
    log_action(run, "Start", request=(None, run.title))
    wakeups.wake_on_commit([ANY_SERVER])
    return run


def run_job(job: Job, user: User | None = None, key: str = "") -> Run:
    return distribute_data(job.request, user, key, job)


def undo_run(run: Run, user: User | None = None, key: str = "") -> Run:
    """Starts the run that undoes this one."""
    return distribute_data(component.of(run).undo(run), user, key)


def started_with(key: str, model: type[R]) -> R | None:
    """Finds the run or chain run that an idempotency key has started.

    It locks the key until the transaction ends, so that of two requests only one starts anything.
    """
    if not key:
        return None
    sql.lock(key)
    return model.objects.filter(idempotency_key=key).first()
