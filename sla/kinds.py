from collections.abc import Iterator

from django import forms
from django.db.models import QuerySet

from console.kit.files.advice import advise
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from console.kit.refusal import some
from console.kit.wording import counted
from sla import changes, loading
from sla.models import Assignment, Event, ServiceLevel
from sla.rules.case import YEARS, outcome
from splitter.imports.exporting import FETCHED, columns_of
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows
from splitter.imports.kind_registry import Kind, Only, register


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
        Field("resolved", "When it was resolved. Default: it is open.", Type.DATE),
    ]
    identity = ["id"]
    import_permission = "sla.add_assignment"
    export_permission = "sla.view_assignment"
    filters = {"service_level": "service_level__name"}
    form = OverdueForm

    def prepare(self, rows: FileRows) -> Iterator[BadRow]:
        loading.add_columns(self.zone)
        known = some(list(ServiceLevel.objects.values_list("name", flat=True))) or "none yet"
        yield from rows.where(
            "level_id IS NULL", "service_level", f"is not a service level (known: {known})"
        )
        for name in loading.TIMES:
            yield from rows.where(
                f"extract(year FROM {name}_at) NOT BETWEEN {YEARS[0]} AND {YEARS[-1]}",
                name,
                f"is not from {YEARS[0]} to {YEARS[-1]}",
            )
        for name in ("deadline", "resolved"):
            yield from rows.where(f"{name}_at < start_at", name, "is before the start")

    def preview(self, rows: FileRows) -> list[str]:
        tally = loading.Merge(rows).count()
        return [self._overdue(tally), *_kept(tally)]

    def load(self, rows: FileRows) -> tuple[int, int]:
        changes.lock_all_ids()
        tally = loading.Merge(rows).save(self.chosen["record_overdue"])
        if tally.overdue:
            self.notes.append(self._overdue(tally))
        self.notes += _kept(tally)
        return tally.created, tally.updated

    def export_stored(self, only: Only) -> Export:
        return export_assignments(self.narrow(Assignment.objects.order_by("pk"), only))

    def _overdue(self, tally: loading.Tally) -> str:
        if not tally.overdue:
            return "The file brings no overdue event."
        fate = (
            "The import records overdue events without acting."
            if self.chosen["record_overdue"]
            else "The agent fires overdue events, unless they are recorded without acting"
            + advise(command=" (--record-overdue).", screen=".")
        )
        events = "1 event is" if tally.overdue == 1 else f"{tally.overdue:,} events are"
        holders = counted(tally.behind, "open assignment")
        return f"{events} already overdue, on {holders}. {fate}"


def _kept(tally: loading.Tally) -> list[str]:
    note = (
        f"Assignees that stay as an escalation left them, not as in the file: {tally.escalated:,}."
    )
    return [note] if tally.escalated else []


def export_assignments(assignments: QuerySet[Assignment]) -> Export:
    names = ["start", "assignee", "deadline", "resolved", "goal", "urgency"]
    rows = assignments.values_list("key", "service_level__name", *names).iterator(FETCHED)
    return Export(
        ["id", "service_level", *names, "outcome"],
        ([*row, outcome(resolved=row[5], deadline=row[4])] for row in rows),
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
