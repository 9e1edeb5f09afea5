"""What people do to one assignment, from a screen or through the API."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.db import transaction

from console.kit import sql
from console.kit.audit import log_action
from console.kit.files.text import tidy
from console.kit.refusal import Refusal, quote
from sla import store
from sla.models import Assignment, Note, ServiceLevel
from sla.rules.case import Case, Rule


def lock_id(key: str) -> None:
    """Locks an id.

    Whoever adds assignments looks first, so nobody else may add the same meanwhile.
    """
    sql.lock("sla ids", shared=True)
    sql.lock(f"sla id {key}")


def lock_all_ids() -> None:
    sql.lock("sla ids")


@transaction.atomic
def create(
    author: str,
    id: str,
    service_level: ServiceLevel,
    start: datetime | None = None,
    assignee: str = "",
    deadline: datetime | None = None,
    resolved: datetime | None = None,
) -> Assignment:
    id = tidy(id)  # As a file's is, so that an import finds it.
    lock_id(id)
    if Assignment.objects.filter(key=id).exists():
        raise Refusal(f"There already is an assignment {quote(id)}.", "id")
    if service_level.pk not in store.hold_levels():
        raise Refusal(f"{quote(service_level)} has been deleted.", "service_level")
    now = store.now()
    if resolved and resolved > now:
        raise Refusal("resolved: It is in the future.", "resolved")
    case = Case(store.new_ids(1)[0], id, service_level.pk, start or now, assignee, assignee)
    case.own_deadline, case.resolved = deadline, resolved
    for name, moment in {"deadline": deadline, "resolved": resolved}.items():
        if moment and moment < case.start:
            raise Refusal(f"{name}: It is before the start.", name)
    case.plan(service_level.rule)
    store.insert([case])
    _note(case, "Added", author)
    return Assignment.objects.get(pk=case.id)


def pause(pk: int, author: str, at: datetime | None = None) -> None:
    with _changing(pk, "Paused", author, at) as (case, _, moment):
        if case.paused:
            raise Refusal(f"{quote(case.key)} is already paused.")
        if case.pauses and moment < case.pauses[-1]:
            raise Refusal("That is before the end of its last pause.", "at")
        case.paused = moment


def resume(pk: int, author: str, at: datetime | None = None) -> None:
    with _changing(pk, "Resumed", author, at) as (case, rule, moment):
        if not case.paused:
            raise Refusal(f"{quote(case.key)} is not paused.")
        if moment < case.paused:
            raise Refusal("That is before it was paused.", "at")
        case.resume(rule, moment)
        Assignment.objects.filter(pk=pk).update(withdrawn=None)


def resolve(pk: int, author: str, at: datetime | None = None) -> None:
    with _changing(pk, "Resolved", author, at) as (case, rule, moment):
        if at and at < case.start:
            raise Refusal("That is before its start.", "at")
        if moment < case.start:
            raise Refusal(f"{quote(case.key)} starts in the future, so it cannot be resolved yet.")
        case.resolve(rule, moment)
        Assignment.objects.filter(pk=pk).update(withdrawn=None)


def reopen(pk: int, author: str, at: datetime | None = None) -> None:
    with _changing(pk, "Reopened", author, at, even_resolved=True) as (case, rule, moment):
        if not case.resolved:
            raise Refusal(f"{quote(case.key)} is not resolved.")
        if at and at < case.resolved:
            raise Refusal("That is before it was resolved.", "at")
        case.reopen(rule, moment)
        case.reopened = moment


def reassign(pk: int, author: str, assignee: str) -> None:
    with _changing(pk, f"Reassigned to {assignee or 'nobody'}", author) as (case, _, _):
        if case.assignee == assignee:
            raise Refusal(f"{quote(case.key)} is already assigned to {assignee or 'nobody'}.")
        case.assignee = assignee


def retry(pk: int, author: str) -> None:
    with _changing(pk, "Asked for its action to be tried again", author) as (case, _, _):
        if not case.failures:
            raise Refusal(f"No action of {quote(case.key)} has failed.")
        case.forget_failures()


def allowed(assignment: Assignment) -> list[str]:
    if assignment.resolved:
        return ["reopen"]
    retrying = ["retry"] if assignment.failures else []
    return [*retrying, "resume" if assignment.paused else "pause", "resolve"]


@contextmanager
def _changing(
    pk: int, what: str, author: str, at: datetime | None = None, even_resolved: bool = False
) -> Iterator[tuple[Case, Rule, datetime]]:
    """Changes an assignment under the lock that the agent takes too, so that an event commits
    wholly before, or sees the change.
    """
    with transaction.atomic():
        if not (cases := store.lock([pk])):
            raise Refusal("The assignment has been deleted.")
        case, now = cases[0], store.now()
        if case.resolved and not even_resolved:
            raise Refusal(f"{quote(case.key)} is already resolved.")
        if at and at > now:
            raise Refusal("That is in the future.", "at")
        yield case, store.rules([case.service_level_id])[case.service_level_id], at or now
        store.update(cases)
        _note(case, what, author, at)


def _note(case: Case, what: str, author: str, at: datetime | None = None) -> None:
    Note.objects.create(assignment_id=case.id, text=what, author=author, at=at or store.now())
    log_action(Assignment(pk=case.id, key=case.key), what)
