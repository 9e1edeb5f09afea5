"""What has happened to an assignment, and what is to come."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone
from django.utils.html import format_html

from console.kit.hours.lengths import describe_length
from console.kit.ui.status import badge
from sla import store
from sla.models import Assignment, Event, EventType, Note, ServiceLevel
from sla.rules.case import DEADLINE

SHOWN = 200


class Entry(NamedTuple):
    at: datetime
    what: str
    details: str = ""


def timeline(assignment: Assignment) -> list[Entry]:
    events = reversed(assignment.events.order_by("-pk")[:SHOWN])
    notes = list(assignment.notes.order_by("pk"))
    past = [
        Entry(assignment.start, badge("Start", "busy")),
        *(Entry(each.at, each.text, f"By {each.author}.") for each in notes),
        *(Entry(each.due, _badge(each), _effects(each)) for each in events),
    ]
    past += [Entry(at, "Resolved") for at in _resolved_without_a_note(assignment, notes)]
    if assignment.events_purged:
        at = assignment.resolved or assignment.pauses[-1]
        past.append(Entry(at, "Events deleted", "See SLAEventRetentionDays."))
    return sorted(past + _to_come(assignment), key=lambda entry: entry.at)


def local(moment: datetime | None, level: ServiceLevel) -> str:
    """Writes a time in the zone of the service level's calendar."""
    text = f"{moment.astimezone(level.zone):%Y-%m-%d %H:%M:%S %Z}" if moment else "-"
    return format_html('<span class="whitespace-nowrap">{}</span>', text)


def time_left(assignment: Assignment) -> str:
    """Says how much time is left, by the clock on the wall."""
    if assignment.resolved or assignment.paused or not assignment.deadline:
        return ""
    left = assignment.deadline - timezone.now()
    length = describe_length(abs(left))
    return f"{length} over" if left.total_seconds() < 0 else length


def working_time_left(assignment: Assignment) -> str:
    hours, since = assignment.service_level.rule.hours, assignment.paused or timezone.now()
    if assignment.resolved or not (hours and assignment.deadline and assignment.deadline > since):
        return ""
    return describe_length(hours.between(max(since, assignment.start), assignment.deadline), "h")


def _resolved_without_a_note(assignment: Assignment, notes: list[Note]) -> Iterator[datetime]:
    """Finds when it was resolved by a file, or came resolved. Reopening made a pause of that."""
    pauses, is_noted = assignment.pauses, False
    for note in notes:
        if note.text == "Reopened" and not is_noted:
            ended = bisect_right(pauses[1::2], note.at)
            yield from pauses[::2][:ended][-1:]
        if note.text in ("Resolved", "Reopened"):
            is_noted = note.text == "Resolved"
    if assignment.resolved and not is_noted:
        yield assignment.resolved


def _badge(event: Event) -> str:
    return badge(str(event), EventType(event.type).tone)


def _effects(event: Event) -> str:
    delay = describe_length(max(event.fired, event.due) - event.due)
    how = f"Fired {delay} later." if event.acted else "Recorded without acting."
    reassigned = f" Reassigned to {event.reassigned}." if event.reassigned else ""
    return f"{how} Urgency {event.urgency}.{reassigned}"


def _to_come(assignment: Assignment) -> list[Entry]:
    entries = []
    for case in store.read([assignment.pk]):
        for due, type in case.pending:
            name = str(Event(type=type, number=case.next_number(type)))
            state = "Still to come." if due > timezone.now() else "Due, and waiting for the agent."
            if case.paused:
                fixed = due <= case.paused or (type == DEADLINE and case.own_deadline)
                state = "Waits for the pause to end." if fixed else "Moves by the pause."
            entries.append(Entry(due, badge(name, "idle"), state))
    return entries
