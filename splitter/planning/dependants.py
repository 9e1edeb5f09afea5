"""Refuses an edit of the planning model that breaks something which depends on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from django.core.exceptions import ValidationError
from django.db import transaction

from console.kit import sql
from console.kit.refusal import Refusal, some
from splitter.engine import component
from splitter.engine.inputs import Inputs
from splitter.engine.models import Job
from splitter.planning.models import AggregationLevel, Function, Multiprovider, SequenceStep
from splitter.planning.runs import freezing

Check = Callable[[], object]
BEAR_ON_VARIABLES = {"sequence", "variant", "values"}


@contextmanager
def kept_whole() -> Iterator[None]:
    """Compares the whole model before and after some edits, inside their transaction.

    What was broken already stops no edit, or it could never be repaired step by step.
    """
    sql.lock("planning model")
    whole = {key for key, _, check in _checks() if not _problem(check)}
    yield
    problems = [(name, _problem(check)) for key, name, check in _checks() if key in whole]
    if broken := [(name, reason) for name, reason in problems if reason]:
        (name, reason), *others = broken
        also = f" It would also break {some([each for each, _ in others], 5)}." if others else ""
        raise Refusal(f"This change would break {name}: {reason}{also}")


def objection_to(edit: Callable[[], object]) -> str:
    """Makes an edit on trial, and says what it would break, if anything."""
    try:
        with transaction.atomic():
            with kept_whole():
                edit()
            transaction.set_rollback(True)
    except Refusal as refusal:
        return str(refusal)
    return ""


def _problem(check: Check) -> str:
    try:
        check()
    except Refusal as refusal:
        return str(refusal)
    except ValidationError as error:
        return " ".join(error.messages)
    return ""


def _checks() -> Iterator[tuple[object, str, Check]]:
    """Yields what can break, causes first, each under a key that a new name does not change."""
    for provider in Multiprovider.objects.all():
        yield provider, f"the multiprovider {provider}", partial(getattr, provider, "level")
    for level in AggregationLevel.objects.select_related("cube", "multiprovider"):
        yield level, f"the aggregation level {level}", level.clean
    for function in Function.objects.select_related("aggregation_level__cube"):
        yield function, f"the function {function}", function.clean
    for step in SequenceStep.objects.select_related(
        "sequence", "function__aggregation_level__cube"
    ):
        name = f"step {step.number} of the sequence {step.sequence}"
        yield (step.sequence, step.number), name, step.clean
    for job in Job.objects.filter(component="planning"):
        yield job, f"the job {job}", partial(_check_job, job)
        if job.inputs and job.schedule:
            yield (job, "schedule"), f"the schedule of the job {job}", partial(_check_schedule, job)


def _check_job(job: Job) -> None:
    if BEAR_ON_VARIABLES.intersection(job.inputs):
        # Its variables get their values only when it is started.
        component.find(job.component).check(job.request)
    else:
        _freeze(job, {})


def _check_schedule(job: Job) -> None:
    _freeze(job, job.read_inputs(job.schedule_inputs))


def _freeze(job: Job, inputs: Inputs) -> None:
    work = component.find(job.component)
    request = work.with_inputs(job.request, inputs)
    freezing.freeze(component.cleaned(work.form, request.parameters))
