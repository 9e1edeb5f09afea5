from collections.abc import Iterator

from django import forms
from django.db.models import Case, QuerySet, Value, When
from django.db.models.expressions import RawSQL

from console.kit import sql
from console.kit.files.advice import advise
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from console.kit.refusal import some
from console.kit.wording import counted
from sla import changes, loading, store
from sla.models import Assignment, Event, ServiceLevel
from sla.models.assignment import MISSED, OPEN, WITHDRAWN
from sla.overdue import Overdue
from sla.rules.case import YEARS
from sla.rules.merging import Tally
from splitter.imports.exporting import columns_of
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows
from splitter.imports.kind_registry import Comparable, Kind, Only, register


class OverdueForm(forms.Form):
    record_overdue = forms.BooleanField(
        label="Record overdue SLA events without acting",
        required=False,
        help_text="SLA events that are already due raise urgency, but notify nobody, reassign "
        "nothing and call no action. Default: the agent fires them.",
    )


@register
class Assignments(Kind):
    name = "sla-assignments"
    label = "SLA assignments"
    fields = [
        Field("id", "Your own, such as a ticket's number.", required=True),
        Field("service_level", "The name of its service level.", required=True, names=ServiceLevel),
        Field("start", "When its time began to run.", Type.DATE, required=True),
        Field("assignee", "Any name. Default: nobody."),
        Field("deadline", "Default: the service level's.", Type.DATE),
        Field(
            "resolved",
            "When it was resolved. Empty reopens it, if the last import gave a time.",
            Type.DATE,
        ),
        Field(
            "rule_deadline",
            "Only in our exports. A deadline that equals it is not the assignment's own.",
            Type.DATE,
        ),
    ]
    identity = ["id"]
    import_permission = "sla.add_assignment"
    export_permission = "sla.view_assignment"
    filters = {"service_level": "service_level__name"}
    form = OverdueForm

    def prepare(self, rows: FileRows) -> Iterator[BadRow]:
        store.hold_levels()
        known = some(list(ServiceLevel.objects.values_list("name", flat=True))) or "none yet"
        first, last = YEARS[0], YEARS[-1]
        checks = [
            ("level IS NULL", "service_level", f"is not a service level (known: {known})"),
            *(
                (
                    f"{name} < '{first}-01-01Z' OR {name} >= '{last + 1}-01-01Z'",
                    name,
                    f"is not from {first} to {last}",
                )
                for name in ("start", "deadline", "resolved")
            ),
            ("deadline < start", "deadline", "is before the start"),
            ("resolved < start", "resolved", "is before the start"),
            ("resolved > statement_timestamp()", "resolved", "is in the future"),
        ]
        found = loading.lines_where([condition for condition, _, _ in checks], self.zone)
        for (_, field, problem), lines in zip(checks, found, strict=True):
            if lines:
                yield from rows.where(f"line = ANY('{sql.array(lines)}')", field, problem)

    def load(self, rows: FileRows) -> tuple[int, int]:
        changes.lock_all_ids()
        merge = loading.Merge(rows, self.zone)
        merge.save(self.chosen["record_overdue"])
        if merge.overdue.events:
            self.notes.append(self._overdue(merge.overdue))
        self.notes += _remarks(merge.tally)
        return merge.tally.created, merge.tally.updated

    def compared(self, ids: RawSQL) -> Comparable:
        assignments = Assignment.objects.filter(key__in=ids).order_by("pk")
        return Comparable(export_assignments(assignments), self.identity)

    def export_stored(self, only: Only) -> Export:
        return export_assignments(self.narrow(Assignment.objects.order_by("pk"), only))

    def _overdue(self, overdue: Overdue) -> str:
        fate = (
            "The import records overdue events without acting."
            if self.chosen["record_overdue"]
            else f"The agent fires them, with {counted(overdue.notifications, 'notification')}, "
            "unless they are recorded without acting"
            + advise(command=" (--record-overdue).", screen=".")
        )
        events = "1 event is" if overdue.events == 1 else f"{overdue.events:,} events are"
        holders = counted(overdue.assignments, "open assignment")
        return f"{events} already overdue, on {holders}. {fate}"


def _remarks(tally: Tally) -> list[str]:
    counts = {
        "Assignees that stay as an escalation left them, not as in the file": tally.escalated,
        "Assignments that are reopened, because the file no longer resolves them": tally.reopened,
        "Resolved assignments that keep their service level, not the file's": tally.kept_level,
        "Times of resolving that are left out, as a person has reopened since": tally.stale,
        "Deadlines that stay the rule's, as the file is an older export (to take them, remove its "
        "column “outcome”)": tally.unpinned,
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count]


def with_outcome(assignments: QuerySet[Assignment]) -> QuerySet[Assignment]:
    """Annotates them with their outcome, as `result`."""
    outcomes = {"open": OPEN, "withdrawn": WITHDRAWN, "late": MISSED}
    cases = [When(condition, then=Value(name)) for name, condition in outcomes.items()]
    return assignments.annotate(result=Case(*cases, default=Value("on_time")))


def export_assignments(assignments: QuerySet[Assignment]) -> Export:
    rule_deadline = Case(When(own_deadline=None, then="deadline"))
    headings = ["id", "service_level", "start", "assignee", "deadline", "resolved", "goal"]
    return columns_of(
        with_outcome(assignments).annotate(rule_deadline=rule_deadline),
        [*headings, "urgency", "outcome", "rule_deadline"],
        id="key",
        service_level="service_level__name",
        outcome="result",
    )


@register
class Events(Kind):
    name = "sla-events"
    label = "SLA events"
    export_permission = "sla.view_event"
    filters = {"assignment": "assignment__key", "service_level": "assignment__service_level__name"}

    def export_stored(self, only: Only) -> Export:
        return export_events(self.narrow(Event.objects.order_by("pk"), only))


def export_events(events: QuerySet[Event]) -> Export:
    headings = ["assignment", "type", "number", "due", "fired", "acted"]
    return columns_of(events, headings, assignment="assignment__key")
