from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import QuerySet

from console.kit import sql
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from console.kit.files.text import fold
from splitter.assignment import store
from splitter.assignment.models import Assignment, Change, Person
from splitter.assignment.rules.decision import Seat
from splitter.engine.models import Run
from splitter.imports.exporting import FETCHED, columns_of, with_details
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows, upsert
from splitter.imports.kind_registry import Kind, Only, register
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
    ]
    identity = ["id"]
    others = "skills"
    import_permission = "assignment.change_person"
    export_permission = "assignment.view_person"

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        condition = "max_load <> trunc(max_load) OR max_load NOT BETWEEN 0 AND 2147483647"
        return rows.where(condition, "max_load", "is not a whole number of records")

    def load(self, rows: FileRows) -> tuple[int, int]:
        """Saves people one by one, because they are configuration: each change goes into the audit
        log.
        """
        people = {
            each.key: each for each in Person.objects.select_for_update(no_key=True).order_by("pk")
        }
        headings = [column.heading for column in rows.others.values()]
        columns = ", ".join(["id", "name", "max_load::int", *rows.others])
        created = updated = 0
        for key, name, max_load, *cells in sql.fetch(
            f"SELECT {columns} FROM import_rows ORDER BY line"
        ):
            person = people.get(key) or Person(key=key)
            before = (person.name, person.max_load, person.skills)
            person.name = (name or "") if rows.has("name") else person.name
            person.max_load = max_load if rows.has("max_load") else person.max_load
            names = {fold(each): each for each in person.skills}
            given = {
                names.get(fold(each), each): cell
                for each, cell in zip(headings, cells, strict=True)
            }
            person.skills = {each: text for each, text in (person.skills | given).items() if text}
            if not person.pk or before != (person.name, person.max_load, person.skills):
                if person.pk:
                    updated += 1
                else:
                    created += 1
                person.save()
        return created, updated

    def export_stored(self, only: Only) -> Export:
        return export_people(self.narrow(Person.objects.all(), only))


def export_people(people: QuerySet[Person]) -> Export:
    headings = dict(sorted({fold(name): name for each in people for name in each.skills}.items()))
    rows = []
    for each in people:
        skills = {fold(name): text for name, text in each.skills.items()}
        rows.append([each.key, each.name, each.max_load, *map(skills.get, headings)])
    return Export(["id", "name", "max_load", *headings.values()], rows)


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
        sql.execute(
            """ALTER TABLE import_rows ADD record_id bigint, ADD person_id bigint;
               UPDATE import_rows r SET
                   record_id = (SELECT record.id FROM records_record record
                                JOIN records_objecttype type ON type.id = object_type_id
                                WHERE lower(type.name) = lower(r.object_type) AND key = r.id),
                   person_id = (SELECT id FROM assignment_person WHERE key = r.person);
               ANALYZE import_rows;
               SELECT count(*) FROM (
                   SELECT FROM records_record WHERE id IN (SELECT record_id FROM import_rows)
                   ORDER BY id FOR NO KEY UPDATE) AS locked"""
        )
        earlier = """EXISTS (SELECT FROM import_rows e
                             WHERE e.record_id = r.record_id AND e.line < r.line AND {})"""
        return [
            *rows.where("record_id IS NULL", "id", "is not a record of that object type"),
            *rows.where("person_id IS NULL", "person", "is not a known person"),
            *rows.where(earlier.format("e.person_id = r.person_id"), "person", "is repeated"),
            *rows.where(
                f'r."primary" AND {earlier.format("e.primary")}', "id", "has two primaries"
            ),
        ]

    def load(self, rows: FileRows) -> tuple[int, int]:
        demoted = sql.fetch(
            """WITH demoted AS (
                   UPDATE assignment_assignment a SET "primary" = false FROM import_rows r
                   WHERE r.primary AND a.primary AND a.record_id = r.record_id
                     AND a.person_id <> r.person_id
                   RETURNING a.record_id, a.person_id, a.manual)
               SELECT count(*) FROM demoted JOIN import_rows r USING (record_id, person_id)
               WHERE coalesce(r.manual, demoted.manual) = demoted.manual"""
        )[0][0]
        merged = rows.merged("a", "primary", "manual")
        created, updated = upsert(
            f"""INSERT INTO assignment_assignment AS a
                    (record_id, person_id, "primary", manual, rule, rule_ids)
                SELECT record_id, person_id, coalesce("primary", false),
                       coalesce(manual, false), '', '{{}}'
                FROM import_rows
                ON CONFLICT (record_id, person_id) DO UPDATE
                SET ("primary", manual, score, rule, rule_ids) = ({merged}, NULL, '', '{{}}')
                WHERE (a.primary, a.manual) <> ({merged})"""
        )
        if not rows.has("primary"):
            # With a score it is no choice by hand, so a run may choose another primary.
            sql.execute(
                """UPDATE assignment_assignment SET "primary" = true, score = coalesce(score, 0)
                   WHERE id IN (SELECT min(id) FROM assignment_assignment
                                WHERE record_id IN (SELECT record_id FROM import_rows)
                                GROUP BY record_id HAVING NOT bool_or("primary"))"""
            )
        return created, updated + demoted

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
    people = dict(Person.objects.values_list("pk", "key"))

    def cells(seats: Iterable[Seat]) -> dict[int, Any]:
        return {seat.person: (people.get(seat.person, "(deleted)"), *seat[1:5]) for seat in seats}

    columns = ["record__object_type__name", "record__key", "before", "after"]
    rows = changes.order_by("record").values_list(*columns)
    for *record, before, after in rows.iterator(FETCHED):
        yield record, cells(store.decode(before)), cells(store.decode(after))
