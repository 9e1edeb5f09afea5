"""Assigning and unassigning by hand."""

from django.db import transaction
from django.db.models import F

from console.kit.audit import log_action
from console.kit.refusal import Refusal
from splitter.assignment.models import Person
from splitter.records.models import Record


@transaction.atomic
def assign(record: Record, person: Person, primary: bool) -> None:
    if not person.active:
        raise Refusal(f"{person} is inactive, so the next run would take the record away again.")
    before = _lock(record)
    if primary:
        record.assignments.update(primary=False)
    by_hand: dict[str, object] = {
        "manual": True,
        "primary": primary,
        "score": None,
        "rule": "",
        "rule_ids": [],
    }
    record.assignments.update_or_create(person=person, defaults=by_hand)
    _settle(record, before)


@transaction.atomic
def unassign(record: Record, person: Person) -> None:
    before = _lock(record)
    record.assignments.filter(person=person).delete()
    _settle(record, before)


def _lock(record: Record) -> str:
    Record.objects.select_for_update(no_key=True).filter(pk=record.pk).exists()
    return _assignees(record)


def _settle(record: Record, before: str) -> None:
    best = record.assignments.order_by("-primary", F("score").desc(nulls_last=True), "pk").first()
    if best and not best.primary:
        # With a score it is no choice by hand, so a run may choose another primary.
        best.primary, best.score = True, best.score or 0
        best.save()
    if (after := _assignees(record)) != before:
        log_action(record, "Assign by hand", assignees=(before, after))


def _assignees(record: Record) -> str:
    seats = record.assignments.order_by("person__key").values_list(
        "person__key", "primary", "manual"
    )
    return ", ".join(
        key + (" (primary)" if primary else "") + (" (manual)" if manual else "")
        for key, primary, manual in seats
    )
