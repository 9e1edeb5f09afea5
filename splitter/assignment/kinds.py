from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from splitter.assignment import inactive, store
from splitter.assignment.files import assignments_file, people_file
from splitter.assignment.models import Assignment, Change, Person
from splitter.assignment.models.people import ids_of_everyone
from splitter.assignment.rules.decision import Seat
from splitter.engine.models import Run
from splitter.imports.exporting import FETCHED, columns_of, with_details
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows
from splitter.imports.kind_registry import Comparable, Kind, Only, register
from splitter.records.kinds import OBJECT_TYPE, RECORD_ID

HEADINGS = ["object_type", "id", "person", "primary", "manual", "score", "rule"]


@register
class People(Kind):
    name = "people"
    label = "People"
    fields = [
        Field("id", "What rules and files call the person.", required=True),
        Field("name", "The person's name."),
        Field("max_load", "The most records that runs give them.", Type.NUMBER),
        Field("active", "No: the next run moves their records. Default: yes.", Type.BOOLEAN),
        Field("away_from", "The first day on which they get no new records.", Type.DATE),
        Field("away_to", "The last such day.", Type.DATE),
    ]
    identity = ["id"]
    others = "skills"
    import_permission = "assignment.change_person"
    export_permission = "assignment.view_person"

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        return people_file.prepare(rows, self.zone)

    def load(self, rows: FileRows) -> tuple[int, int]:
        return people_file.load(rows, self.zone)

    def compared(self, ids: RawSQL) -> Comparable:
        people = Person.objects.filter(key__in=ids)
        return Comparable(people_file.export_people(people), self.identity)

    def export_stored(self, only: Only) -> Export:
        return people_file.export_people(self.narrow(Person.objects.all(), only))


@register
class Assignments(Kind):
    name = "assignments"
    label = "Assignments"
    fields = [
        OBJECT_TYPE,
        RECORD_ID,
        Field("person", "The person's id.", required=True),
        Field("primary", "Whether they are the record's primary.", Type.BOOLEAN),
        Field("manual", "Whether runs must keep it.", Type.BOOLEAN),
    ]
    identity = ["object_type", "id", "person"]
    import_permission = "assignment.add_assignment"
    export_permission = "assignment.view_assignment"
    filters = {"object_type": "record__object_type__name__iexact"}

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        return assignments_file.prepare(rows)

    def load(self, rows: FileRows) -> tuple[int, int]:
        self.notes += inactive.notes_on(RawSQL("SELECT person_id FROM import_seats", []))
        return assignments_file.load(rows)

    def compared(self, ids: RawSQL) -> Comparable:
        assignments = Assignment.objects.filter(record__key__in=ids).order_by("record", "person")
        return Comparable(export_assignments(assignments), self.identity)

    def export_stored(self, only: Only) -> Export:
        assignments = Assignment.objects.order_by("record", "person")
        return export_assignments(self.narrow(assignments, only))

    def export_run(self, run: Run, only: Only) -> Export:
        """Exports what the run gave, or would give, to the records that it changed."""
        changes = _changes(self.narrow(Change.objects.filter(run=with_details(run)), only))
        rows = ([*record, *seat] for record, _, after in changes for seat in after.values())
        return Export(HEADINGS, rows)


def export_assignments(assignments: QuerySet[Assignment]) -> Export:
    paths = {"object_type": "record__object_type__name", "id": "record__key"}
    return columns_of(assignments, HEADINGS, person="person__key", **paths)


@register
class AssignmentChanges(Kind):
    name = "assignment-changes"
    label = "Assignment changes"
    export_permission = "assignment.view_change"
    filters = Assignments.filters

    def export_run(self, run: Run, only: Only) -> Export:
        return export_changes(self.narrow(Change.objects.filter(run=with_details(run)), only))


def export_changes(changes: QuerySet[Change]) -> Export:
    def rows() -> Iterator[list[Any]]:
        for record, before, after in _changes(changes):
            for person, seat in (before | after).items():
                if before.get(person) != after.get(person):
                    word = (
                        "added"
                        if person not in before
                        else "updated"
                        if person in after
                        else "removed"
                    )
                    yield [*record, *seat, word]

    return Export([*HEADINGS, "change"], rows())


def _changes(changes: QuerySet[Change]) -> Iterator[tuple[Any, dict[int, Any], dict[int, Any]]]:
    people = ids_of_everyone()

    def cells(seats: Iterable[Seat]) -> dict[int, Any]:
        return {seat.person: (people.get(seat.person, "(deleted)"), *seat[1:5]) for seat in seats}

    columns = ["record__object_type__name", "record__key", "before", "after"]
    rows = changes.order_by("record").values_list(*columns)
    for *record, before, after in rows.iterator(FETCHED):
        yield record, cells(store.decode(before)), cells(store.decode(after))
