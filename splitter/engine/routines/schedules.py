"""Starts the jobs and chains whose time has come."""

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import OperationalError, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from console.kit.audit import acting
from console.kit.models import Notification
from console.kit.refusal import Refusal, quote
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.models import Chain, ChainRun, Job, ProcessRun, Run
from splitter.engine.routines import chains
from splitter.engine.routines.notifications import announce
from splitter.engine.runs import overlap
from splitter.engine.runs.approval import OWN_SCHEDULE
from splitter.engine.runs.summary import wait_of
from splitter.engine.start import check_start, distribute_data
from splitter.engine.states import ProcessState, RunState


def due() -> tuple[QuerySet[Job], QuerySet[Chain]]:
    return Job.objects.filter(next_at__lte=Now()), Chain.objects.filter(next_at__lte=Now())


def _launch(routine: Job | Chain) -> None:
    user = _user(routine)
    if isinstance(routine, Chain):
        chains.start(routine, user, is_scheduled=True)
        return
    inputs = routine.read_inputs(routine.schedule_inputs)
    distribute_data(routine.request, user, job=routine, inputs=inputs, schedule=OWN_SCHEDULE)


def fire(routine: Job | Chain) -> None:
    """Starts what is due. The next time counts from now, so missed times are made up once."""
    row = type(routine).objects.filter(pk=routine.pk, next_at=routine.next_at)
    with brief_transaction():
        if not row.select_for_update(no_key=True, skip_locked=True).exists():
            return
        # A job's run with other inputs is not in the way. One with the same raises Busy.
        has_inputs = isinstance(routine, Job) and routine.inputs
        if not has_inputs and (busy := routine.runs.filter(ended_at=None).first()):
            _wait_for(routine, busy)
            return
        try:
            with transaction.atomic(), acting(None, {"user": _name_in_the_log(routine)}):
                _launch(routine)
                row.update(schedule_error="")
        except overlap.Busy as other:
            _wait_for(routine, other.run)
            return
        except Refusal as refusal:
            _complain(routine, str(refusal))
        except PermissionDenied:
            _complain(routine, _not_allowed(routine))
        row.update(next_at=routine.following())


def problem_of(routine: Job | Chain) -> str:
    """Says why the schedule did not start it, for as long as the cause is there."""
    if not (routine.schedule_error and routine.next_at):
        return ""
    if routine.next_at <= timezone.now():  # Still due, so each tick brings the error up to date.
        return routine.schedule_error
    try:
        _check(routine)
    except overlap.Busy:
        pass  # Its next time has not come, so it waits for nothing yet.
    except OperationalError:  # The page does not wait for a lock, so it cannot tell.
        return routine.schedule_error
    except Refusal as refusal:
        return str(refusal)
    except PermissionDenied:
        return _not_allowed(routine)
    # So that pages need not check again, and a return of the problem is announced.
    unchanged = type(routine).objects.filter(pk=routine.pk, next_at=routine.next_at)
    unchanged.update(schedule_error="")
    return ""


@brief_transaction()
def _check(routine: Job | Chain) -> None:
    """Refuses as a start would, and starts nothing."""
    user = _user(routine)
    if isinstance(routine, Chain):
        chains.startable_processes(routine, user)
        return
    check_start(routine, user, routine.read_inputs(routine.schedule_inputs))


def _not_allowed(routine: Job | Chain) -> str:
    return f"The user {quote(routine.run_as)} may not run it."


def _name_in_the_log(routine: Job | Chain) -> str:
    return f"The schedule, as {routine.run_as}" if routine.run_as else "The schedule"


def set_paused(routine: Job | Chain, paused: bool) -> Job | Chain:
    routine.schedule_paused = paused
    routine.save(update_fields=["schedule_paused", "next_at"])
    return routine


def _wait_for(routine: Job | Chain, busy: Run | ChainRun) -> None:
    """Leaves the schedule due, and complains if only a person can get the busy run going."""
    if obstacle := _obstacle(busy):
        _complain(routine, obstacle)
    elif routine.schedule_error:
        type(routine).objects.filter(pk=routine.pk).update(schedule_error="")


def _obstacle(busy: Run | ChainRun) -> str:
    if busy.state == ProcessState.HELD:
        return f"It waits for chain run {busy.pk}, which is held since a restore."
    awaited = ProcessRun.objects.filter(chain_run=busy.pk).values("waits_for")
    in_chain = Run.objects.filter(Q(processes__chain_run=busy.pk) | Q(pk__in=awaited))
    for run in [busy] if isinstance(busy, Run) else in_chain.filter(ended_at=None):
        if run.state == RunState.PAUSED:
            return f"It waits for run {run.pk}, which is paused."
        if (wait := wait_of(run)).needs_a_person:
            return f"It waits for run {run.pk}. {wait.reason}"
    return ""


def _user(routine: Job | Chain) -> User | None:
    user = User.objects.filter(username=routine.run_as, is_active=True).first()
    if routine.run_as and not user:
        raise Refusal(f"It runs as {quote(routine.run_as)}, who is no active user.")
    return user


def _complain(routine: Job | Chain, problem: str) -> None:
    """Notifies of a problem when it is new, and not at every tick."""
    row = type(routine).objects.filter(pk=routine.pk).exclude(schedule_error=problem)
    if row.update(schedule_error=problem):
        subject = f"The schedule of {routine} did not start it"
        notification = Notification(subject=subject, body=problem, path=routine.get_absolute_url())
        announce(routine, notification, badly=True)
