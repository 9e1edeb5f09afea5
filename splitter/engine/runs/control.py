"""What an operator can do to runs and servers. A refused action changes nothing."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, F, Max, OuterRef
from django.db.models.functions import Now

from console.kit.audit import log_action
from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine import component
from splitter.engine.keys import Keys
from splitter.engine.models import Chunk, Failure, Run, Server
from splitter.engine.rules.split import ANY_SERVER
from splitter.engine.runs import approval, halting, lifecycle, overlap, wakeups
from splitter.engine.states import TRANSITIONS, Priority, RunState, TaskState

logger = logging.getLogger(__name__)


def pause(run_id: int) -> None:
    with _acting(run_id, "pause") as run:
        run.move(RunState.PAUSING)
    _try_to_halt(run_id)


def cancel(run_id: int) -> None:
    with _acting(run_id, "cancel") as run:
        run.move(RunState.CANCELLING)
    _try_to_halt(run_id)


def resume(run_id: int, confirmed: bool = False, user: User | None = None) -> None:
    _try_to_halt(run_id)
    with _acting(run_id, "resume") as run:
        run.tasks.filter(state=TaskState.PAUSED).queue()
        _reopen(run, confirmed, user)


def retry(run_id: int, confirmed: bool = False, user: User | None = None) -> None:
    """Does the keys that an early stop never reached, and then those that failed."""
    with _acting(run_id, "retry") as run:
        if run.asks and not confirmed:
            raise Unconfirmed(run.error, alternatives=[overlap.link_to(run)])
        for chunk in Chunk.objects.filter(step__run=run, failed__gt=0).defer("literal"):
            _stage_failed_keys(chunk)
        Chunk.objects.filter(step__run=run, failed__gt=0).update(failed=0)
        run.failures.filter(kind__in=Failure.FAILED).delete()
        run.tasks.update(failed=0, blamed=0, retries=0, crashes=0)
        unfinished = Exists(Chunk.objects.pending().filter(task=OuterRef("pk")))
        run.tasks.filter(unfinished).queue()
        run.tasks.filter(state=TaskState.CANCELLED).move(TaskState.SUCCEEDED)
        _reopen(run, confirmed, user)


def approve(run_id: int, user: User | None = None) -> None:
    with _acting(run_id, "approve") as run:
        approval.decide(run, user, approved=True)
        run.tasks.queue()
        wakeups.wake_on_commit([ANY_SERVER])


def reject(run_id: int, user: User | None = None) -> None:
    with _acting(run_id, "reject") as run:
        approval.decide(run, user, approved=False)
    _try_to_halt(run_id)


def stop(run_id: int, error: str) -> None:
    """Ends a working run with this error. What is left of it can be retried."""
    halting.stop(run_id, error)


def dismiss(run_id: int) -> None:
    """Gives the run up, so that retention may purge it."""
    with _acting(run_id, "dismiss") as run:
        Run.objects.filter(pk=run_id).update(dismissed=True)
        run.note("It was dismissed, and can no longer be retried.")


ACTIONS: dict[str, Callable[..., None]] = {
    "pause": pause,
    "resume": resume,
    "retry": retry,
    "cancel": cancel,
    "dismiss": dismiss,
}
GOING_ON = ("resume", "retry")
"""These change rows, and so are only for those who may start the run's job."""
DECISIONS = {"approve": approve, "reject": reject}
"""These take a permission of their own."""


def act(action: str, run_id: int, confirmed: bool = False, user: User | None = None) -> None:
    if action in GOING_ON:
        ACTIONS[action](run_id, confirmed, user)
    elif action in DECISIONS:
        DECISIONS[action](run_id, user)
    else:
        ACTIONS[action](run_id)


def allowed_actions(run: Run) -> list[str]:
    allowed = {
        "pause": run.is_working,
        "resume": run.state == RunState.PAUSED,
        "retry": run.can_be_retried,
        "dismiss": run.can_be_retried,
        "cancel": run.state in TRANSITIONS[RunState.CANCELLING],
    }
    return [name for name in ACTIONS if allowed[name]]


@transaction.atomic
def tune(
    run_id: int,
    rate_limit: int | None = None,
    priority: str | None = None,
    failure_limit: int | None = None,
) -> None:
    """Changes a run's pace and limits. None keeps a setting, and 0 lifts the rate limit."""
    run = Run.objects.lock(run_id)
    if run.ended_at and not run.can_be_retried:
        raise Refusal(f"{run} has ended.")
    rate_limit = run.rate_limit if rate_limit is None else rate_limit or None
    priority = priority or Priority(run.priority).name.lower()
    new = {
        "rate_limit": rate_limit,
        "priority": Priority.named(priority).value,
        "failure_limit": failure_limit or run.failure_limit,
    }
    Run.objects.filter(pk=run_id).update(paced_until=Now(), **new)
    log_action(run, "Tune", **{name: (getattr(run, name), value) for name, value in new.items()})
    pace = (
        f"at most {rate_limit:,} {component.of(run).unit} a second"
        if rate_limit
        else "no rate limit"
    )
    run.log(f"Now {priority} priority, and {pace}.")
    if failure_limit and failure_limit != run.failure_limit:
        run.log(f"It now stops at {failure_limit:,} failed rows.")


@transaction.atomic
def set_drained(server: Server, drained: bool) -> None:
    if Server.objects.filter(pk=server.pk, drained=not drained).update(drained=drained):
        log_action(server, "Drain" if drained else "Enable", drained=(not drained, drained))


@contextmanager
def _acting(run_id: int, action: str) -> Iterator[Run]:
    with transaction.atomic():
        run = Run.objects.lock(run_id)
        before = run.state
        is_decision = action in DECISIONS and before == RunState.AWAITING_APPROVAL
        if not (is_decision or action in allowed_actions(run)):
            state = "dismissed" if run.dismissed else before
            state = "taken over" if run.is_taken_over else state
            raise Refusal(f"Cannot {action} run {run.pk}: it is {state.replace('_', ' ')}.")
        if not is_decision:
            run.log(f"Asked to {action}.")
        yield run
        log_action(run, action.capitalize(), state=(before, run.state))


def _stage_failed_keys(chunk: Chunk) -> None:
    failures = chunk.failures.filter(kind__in=Failure.FAILED)
    keys = Keys.of(list(failures.values_list("key", flat=True)))
    # The next round, unless the chunk was done again after a failover and has had a retry before.
    within = (chunk.position, chunk.position + chunk.size - 1)
    rounds = Chunk.objects.filter(step=chunk.step_id, position__range=within)
    Chunk.objects.create(
        step_id=chunk.step_id,
        task_id=chunk.task_id,
        position=chunk.position,
        round=rounds.aggregate(last=Max("round"))["last"] + 1,
        size=keys.size,
        literal=keys.literal,
    )


def _reopen(run: Run, confirmed: bool, user: User | None) -> None:
    run.require_open_to(user)
    if run.is_past_max_keys:
        Run.objects.filter(pk=run.pk).update(max_keys=None)
    active = overlap.lock_and_find_active(run.subjects, resuming=run.state == RunState.PAUSED)
    if confirmed:
        Run.objects.filter(pk=run.pk).update(confirmed_at=Now())
    elif not (active or component.settings_of(run).is_harmless_to_repeat):
        overlap.ask_if_done_since(run)
    # `begin` comes before the refusal of an overlap, because its own refusal says more.
    component.of(run).begin(run, user, again=True, confirmed=confirmed)
    if active:
        raise overlap.busy_with(active)
    state = RunState.QUEUED if run.steps.exists() else RunState.PLANNING
    run.move(state, error="", asks=False, epoch=F("epoch") + 1)
    queued = run.tasks.filter(state=TaskState.QUEUED)
    wakeups.wake_on_commit(queued.values_list("server", flat=True))
    lifecycle.advance(run)


def _try_to_halt(run_id: int) -> None:
    try:
        halting.halt(run_id)
    except Exception:
        logger.warning("Run %s is not halted yet. The servers keep trying.", run_id, exc_info=True)
