"""Refuses an edit of the planning model that breaks something which depends on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from django.core.exceptions import ValidationError

from console.kit import sql
from console.kit.refusal import Refusal, some
from splitter.engine import component
from splitter.engine.models import Job
from splitter.planning.models import AggregationLevel, Function, Multiprovider, SequenceStep

Check = Callable[[], object]


@contextmanager
def kept_whole() -> Iterator[None]:
    """Compares the whole model before and after some edits, inside their transaction.

    What was broken already stops no edit, or it could never be repaired step by step.
    """
    sql.lock("planning model")
    before = _problems()
    yield
    if broken := [problem for key, problem in _problems().items() if key not in before]:
        (name, reason), *others = broken
        also = f" It would also break {some([each for each, _ in others], 5)}." if others else ""
        raise Refusal(f"This change would break {name}: {reason}{also}")


def _problems() -> dict[object, tuple[str, str]]:
    """Finds what is broken, each with its name and the reason. Causes come before their effects."""
    found = {}
    for key, name, check in _checks():
        try:
            check()
        except Refusal as refusal:
            found[key] = (name, str(refusal))
        except ValidationError as error:
            found[key] = (name, " ".join(error.messages))
    return found


def _checks() -> Iterator[tuple[object, str, Check]]:
    """Yields what can break, each under a key that a new name does not change."""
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
        yield job, f"the job {job}", partial(component.find(job.component).check, job.request)
