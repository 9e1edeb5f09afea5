from collections.abc import Sequence

from console.kit import sql
from splitter.assignment import store
from splitter.assignment.models import Assignment, Person
from splitter.assignment.rules.decision import Seat, Seats
from splitter.imports.file_rows import analyze
from splitter.links import edits
from splitter.links.linkage import Linkage, Taken, query_of, register
from splitter.records.kinds import STATISTICS
from splitter.records.models import Record, StagedRow
from splitter.records.owners import with_owner
from splitter.records.replacing import delete_records

UNKNOWN = "No person has this id."
BY_HAND = "The record's owner was chosen by hand here."


@register
class Records(Linkage):
    name = "records"
    written = adopted = ("owner",)
    restores_deleted = restores_edited = True
    when_gone = "A record whose row is gone is deleted, with its assignments."

    def stored(self) -> str:
        records = with_owner(Record.objects.all())
        return query_of(records, "owner", object_type="object_type__name", id="key")

    def remove(self, pks: str) -> int:
        # Locked first, and in the order in which runs lock them, so that none is being assigned.
        count = sql.execute(
            f"""CREATE TEMPORARY TABLE removed_records AS SELECT id FROM records_record
                WHERE id = ANY(ARRAY({pks})) ORDER BY id FOR UPDATE"""
        )
        delete_records("removed_records")
        sql.execute("DROP TABLE removed_records")
        return count

    def can_adopt(self, field: str, value: str) -> bool:
        return Person.objects.filter(key=value).exists()

    def adopt(self, field: str, taken: Sequence[Taken]) -> dict[int, str]:
        """An owner that the link first finds is the current assignee, and a later one is manual."""
        named = Person.objects.filter(key__in={each.value for each in taken})
        people = dict(named.values_list("key", "pk"))
        refused = {each.pk: UNKNOWN for each in taken if each.value and each.value not in people}
        ids = [each.pk for each in taken if each.pk not in refused]
        locked = {record for record, *_ in store.read_records(ids, [], lock=True)}
        before, after = store.read_seats(ids), {}
        for record, owner, is_initial in taken:
            seats = before.get(record, ())
            if record in locked and is_initial and any(s.primary and s.manual for s in seats):
                refused[record] = BY_HAND
            elif record in locked:
                after[record] = _with_owner(seats, people.get(owner or ""), not is_initial)
        after = {
            record: seats for record, seats in after.items() if seats != before.get(record, ())
        }
        store.write_seats(after, before.keys() & after.keys())
        return refused

    def after_many(self, count: int) -> None:
        analyze(STATISTICS, count)


def _with_owner(seats: Seats, person: int | None, is_manual: bool) -> Seats:
    """The former owner loses the record. Its other assignees stay."""
    others = tuple(seat for seat in seats if not seat.primary and seat.person != person)
    if person is None:
        return others
    # With a score it is no choice by hand, so a run may choose another primary.
    score = None if is_manual else 0
    was_manual = any(seat.manual for seat in seats if seat.person == person)
    owner = Seat(person, True, is_manual or was_manual, score, "", ())
    return tuple(sorted([owner, *others]))


@register
class People(Linkage):
    name = "people"
    written = ("name", "max_load", "active", "away_from", "away_to")
    removable = "active"
    can_bring_back = restores_deleted = restores_edited = True
    when_gone = "A person whose row is gone becomes inactive."

    def stored(self) -> str:
        return query_of(Person.objects.all(), *self.written, id="key")

    def remove(self, pks: str) -> int:
        return _set_active(pks, False)

    def bring_back(self, pks: str) -> int:
        return _set_active(pks, True)


def _set_active(pks: str, active: bool) -> int:
    """Saves them one by one, so that each gets its entry in the audit log."""
    people = Person.objects.filter(pk__in=[pk for (pk,) in sql.fetch(pks)], active=not active)
    changed = list(people.select_for_update(no_key=True).order_by("pk"))
    for person in changed:
        person.active = active
        with edits.by_a_link():
            person.save(update_fields=["active"])
    return len(changed)


@register
class Assignments(Linkage):
    name = "assignments"
    written = ("primary", "manual", "score", "rule")
    claimed = ("score", "rule")
    when_gone = "An assignment whose row is gone is deleted."

    def stored(self) -> str:
        paths = {"object_type": "record__object_type__name", "id": "record__key"}
        return query_of(Assignment.objects.all(), *self.written, person="person__key", **paths)

    def remove(self, pks: str) -> int:
        chosen = f"id = ANY('{sql.array(pk for (pk,) in sql.fetch(pks))}')"
        records = sql.fetch(f"SELECT record_id FROM assignment_assignment WHERE {chosen}")
        store.read_records([pk for (pk,) in records], [], lock=True)
        return sql.execute(f"DELETE FROM assignment_assignment WHERE {chosen}")


@register
class StagedRows(Linkage):
    name = "staged-rows"
    when_gone = "A staged row whose row is gone is deleted."

    def stored(self) -> str:
        return query_of(StagedRow.objects.all(), "request_id", "object_type", id="key")

    def remove(self, pks: str) -> int:
        return sql.execute(f"DELETE FROM staged_row WHERE serial IN ({pks})")
