from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from console.kit import sql
from console.kit.files.advice import option
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from console.kit.refusal import Refusal, quote
from console.kit.wording import counted
from splitter.engine.request import MAX_NAME
from splitter.imports.exporting import columns_of, export_of
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows, analyze, joining_by_hash
from splitter.imports.kind_registry import Comparable, Kind, Only, register
from splitter.imports.options import Options
from splitter.records.attribute_types import AttributeTypes
from splitter.records.models import JSON_TYPES, RETYPING, Attribute, ObjectType, Record, StagedRow
from splitter.records.owners import with_owner
from splitter.records.replacing import ReplaceForm, Replacement, remove_records

MAX_OBJECT_TYPES = 100
STATISTICS = "records_record (object_type_id, key)"
OWN_HEADINGS = ["object_type", "id", "name", "locked"]
OBJECT_TYPE = Field(
    "object_type", "Such as Account.", required=True, max_length=MAX_NAME, names=ObjectType
)
RECORD_ID = Field("id", "The record's id within its object type.", required=True)

# Locked in the order in which runs lock them. A row that another writer has just changed is read
# again under its lock, so what the file has no column for stays as that writer left it.
UPDATE_RECORDS = """
    WITH changed AS MATERIALIZED (
        SELECT record.id, {fields}, {attributes}
        FROM records_record record JOIN ({incoming}) AS excluded ON excluded.key = record.key
        WHERE record.object_type_id = %(type)s AND record.key BETWEEN %(first)s AND %(last)s
          AND CASE
            WHEN (record.name, record.locked) <> ({fields}) THEN true
            WHEN {may_differ} THEN record.attributes <> ({attributes}) END
        ORDER BY record.id FOR NO KEY UPDATE OF record)
    UPDATE records_record record
    SET (name, locked, attributes) = (changed.name, changed.locked, changed.attributes)
    FROM changed AS changed (id, name, locked, attributes) WHERE record.id = changed.id
"""
# No two writers add the same records at once, which spares each row the cost of ON CONFLICT.
INSERT_RECORDS = """
    INSERT INTO records_record (object_type_id, key, name, locked, attributes)
    SELECT %(type)s, key, name, locked, attributes FROM ({incoming}) AS incoming
    WHERE NOT EXISTS (
        SELECT FROM records_record WHERE object_type_id = %(type)s AND key = incoming.key
                                     AND key BETWEEN %(first)s AND %(last)s)
"""
INSERT_STAGED = """
    INSERT INTO staged_row (request_id, object_type, id)
    SELECT request_id, object_type, id FROM import_rows r WHERE NOT EXISTS (
        SELECT FROM staged_row s
        WHERE s.request_id = r.request_id AND s.object_type = r.object_type AND s.id = r.id)
"""
# The staged rows under the file's request ids that it does not have.
NOT_IN_FILE = """
    s.request_id IN (SELECT request_id FROM import_rows) AND NOT EXISTS (
        SELECT FROM import_rows r WHERE r.request_id = s.request_id AND r.id = s.id
                                    AND lower(r.object_type) = lower(s.object_type))
"""


@register
class Records(Kind):
    name = "records"
    label = "Records"
    fields = [
        OBJECT_TYPE,
        RECORD_ID,
        Field("name", "What people call it.", max_length=2000),
        Field("locked", "Whether runs leave its assignees alone.", Type.BOOLEAN),
    ]
    identity = ["object_type", "id"]
    others = "attributes"
    typed_by = "object_type"
    export_permission = "records.view_record"
    filters = {"object_type": "object_type__name__iexact"}
    form = ReplaceForm

    types: AttributeTypes
    replacement: Replacement | None

    def for_import(self, options: Options, user: User | None = None) -> Self:
        own = super().for_import(options, user)
        own.types, own.replacement = AttributeTypes(user), None
        if text := own.chosen["replace"]:
            own.replacement = Replacement(text, ["object_type"], "records.delete_record", user)
        return own

    def exported_only(self, headings: Sequence[str]) -> list[str]:
        is_an_export = [*headings[: len(OWN_HEADINGS)]] == OWN_HEADINGS
        return [headings[-1]] if is_an_export and headings[-1] == _owner_heading() else []

    def known_types(self, owners: set[str], columns: Mapping[str, Type | None]) -> dict[str, Type]:
        if len(owners) > MAX_OBJECT_TYPES:
            raise Refusal(f"The file names more than the limit of {MAX_OBJECT_TYPES} object types.")
        return self.types.known(owners, columns)

    def may_leave_text(self, heading: str) -> bool:
        return self.types.is_inferred_text(heading)

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        sql.lock("import records", shared=rows.is_part)
        return self.types.misfits(rows)

    def load(self, rows: FileRows) -> tuple[int, int]:
        if self.replacement:
            self._remove_missing(self.replacement, rows)
        self.notes += self.types.follow_the_data(rows)
        span = [f'{edge}(id COLLATE "C")' for edge in ("min", "max")]
        filled = ", ".join([*span, *(f"count({name})" for name in rows.others)])
        found = sql.fetch(f"SELECT object_type, {filled} FROM import_rows GROUP BY 1 ORDER BY 1")
        created = updated = 0
        declared = []
        for name, first, last, *counts in found:
            object_type = ObjectType.objects.get_or_create(
                name__iexact=name, defaults={"name": name}
            )[0]
            if not object_type.lock("KEY SHARE"):
                raise Refusal(f"The object type {quote(name)} has just been deleted.")
            inserted, changed = self._save(rows, object_type, name, first, last)
            created, updated = created + inserted, updated + changed
            for column, count in zip(rows.others.values(), counts, strict=True):
                if count or len(found) == 1:
                    declared.append((object_type, column))
        # Only now, because a file may spell one object type in two ways.
        for object_type, column in declared:
            self.types.declare(object_type, column)
        if not rows.is_part:  # It would make the link's chunks wait for each other.
            analyze(STATISTICS, created)
        return created, updated

    def compared(self, ids: RawSQL) -> Comparable:
        records = Record.objects.filter(object_type__in=ObjectType.objects.all(), key__in=ids)
        return Comparable(export_records(records.order_by("pk")), self.identity)

    def export_stored(self, only: Only) -> Export:
        return export_records(self.narrow(Record.objects.order_by("pk"), only))

    def _remove_missing(self, replacement: Replacement, rows: FileRows) -> None:
        self.removed = 0 if rows.is_whole else None
        if obstacle := replacement.obstacle(rows):
            self.notes.append(obstacle)
        elif object_type := ObjectType.objects.filter(name__iexact=replacement.value).first():
            self.removed, notes = remove_records(object_type.pk, replacement.value, rows)
            self.notes += notes

    def _save(
        self, rows: FileRows, object_type: ObjectType, name: str, first: str, last: str
    ) -> tuple[int, int]:
        """Saves the records, whose ids are from `first` to `last`.

        What the file has no column for stays as it is. An empty cell clears its attribute.
        """
        as_json = rows.others_as_json(self.types.casts(object_type))
        incoming = f"""
            SELECT id AS key, coalesce(name, '') AS name, coalesce(locked, false) AS locked,
                   {", ".join([*rows.others, as_json])} AS attributes
            FROM import_rows WHERE object_type = %(name)s"""
        update = UPDATE_RECORDS.format(
            incoming=incoming,
            fields=rows.merged("record", "name", "locked"),
            attributes="record.attributes - %(keys)s::text[] || excluded.attributes",
            may_differ=rows.others_differ("record.attributes"),
        )
        values = {"type": object_type.pk, "name": name, "keys": rows.other_keys}
        values |= {"first": first, "last": last}
        with joining_by_hash():
            updated = sql.execute(update, values)
            return sql.execute(INSERT_RECORDS.format(incoming=incoming), values), updated


def export_records(records: QuerySet[Record]) -> Export:
    present = [
        each for each in ObjectType.objects.all() if records.filter(object_type=each).exists()
    ]
    headings: dict[str, str] = {}
    types: dict[str, set[str]] = {}
    for each in Attribute.objects.filter(object_type__in=present):
        headings.setdefault(each.key, each.name)
        types.setdefault(each.key, set()).add(each.type)
    values = [_attribute(key, types[key]) for key in headings]
    own = ["object_type__name", "key", "name", "locked"]
    columns = with_owner(records).values_list(*own, *values, "owner")
    return export_of(columns, [*OWN_HEADINGS, *headings.values(), _owner_heading()])


def _owner_heading() -> str:
    """Leaves the heading `owner` to an attribute of that name, which an import must still reach."""
    return "owner (assigned)" if Attribute.objects.filter(key="owner").exists() else "owner"


def _attribute(key: str, types: set[str]) -> RawSQL:
    """Selects an attribute. It is text where the object types disagree on its type."""
    kind = types.pop() if len(types) == 1 else Type.TEXT
    if kind in JSON_TYPES:
        return RawSQL(f"(records_record.attributes -> %s)::{RETYPING[Type(kind)][1]}", [key])
    return RawSQL("records_record.attributes ->> %s", [key])


@register
class StagedRows(Kind):
    name = "staged-rows"
    label = "Staged rows"
    fields = [
        Field("request_id", "What read mode asks for.", required=True, max_length=MAX_NAME),
        OBJECT_TYPE,
        RECORD_ID,
    ]
    identity = ["request_id", "object_type", "id"]
    export_permission = "records.view_stagedrow"
    filters = {"request_id": "request_id", "object_type": "object_type__iexact"}
    form = ReplaceForm

    replacement: Replacement | None

    def for_import(self, options: Options, user: User | None = None) -> Self:
        own = super().for_import(options, user)
        own.replacement = None
        if text := own.chosen["replace"]:
            fields = ["object_type", "request_id"]
            own.replacement = Replacement(text, fields, "records.delete_stagedrow", user)
        return own

    def load(self, rows: FileRows) -> tuple[int, int]:
        sql.lock("import staged rows")
        if self.replacement:
            self._remove_missing(self.replacement, rows)
        elif rows.is_whole and not rows.is_part:
            self._note_earlier_lists()
        with joining_by_hash():
            created = sql.execute(INSERT_STAGED)
        analyze("staged_row", created)
        return created, 0

    def export_stored(self, only: Only) -> Export:
        rows = self.narrow(StagedRow.objects.order_by("pk"), only)
        return columns_of(rows, self.identity, id="key")

    def _remove_missing(self, replacement: Replacement, rows: FileRows) -> None:
        self.removed = 0 if rows.is_whole else None
        if obstacle := replacement.obstacle(rows):
            self.notes.append(obstacle)
            return
        self.removed = sql.execute(
            f"""DELETE FROM staged_row s WHERE {replacement.condition("s")} AND {NOT_IN_FILE}
                AND s.id NOT IN (SELECT unnest(%(skipped)s::text[]))""",
            {"value": replacement.value, "skipped": list(rows.skipped_ids)},
        )

    def _note_earlier_lists(self) -> None:
        earlier = sql.fetch(
            f"""SELECT request_id, count(*) FROM staged_row s WHERE {NOT_IN_FILE}
                GROUP BY 1 ORDER BY 1 LIMIT 10"""
        )
        self.notes += [
            f"The request {quote(request)} already has {counted(count, 'other row')}, and this "
            f"list is added to that. To take its place, give {option('replace')} as "
            f"{quote(f'request_id: {request}')}."
            for request, count in earlier
        ]
