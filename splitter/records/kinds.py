from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from django.db.models import QuerySet

from console.kit import sql
from console.kit.files.export import Export
from console.kit.files.survey import Type
from console.kit.files.text import fold
from console.kit.refusal import Refusal, quote
from splitter.engine.request import MAX_NAME
from splitter.imports.exporting import FETCHED, columns_of
from splitter.imports.kind import Field, Kind, Only, register
from splitter.imports.rows import Rows, analyze, upsert
from splitter.records.models import Attribute, ObjectType, Record, StagedRow

MAX_OBJECT_TYPES = 100
OBJECT_TYPE = Field(
    "object_type", "Such as Account.", required=True, max_length=MAX_NAME, names=ObjectType
)
RECORD_ID = Field("id", "The record's id within its object type.", required=True)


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

    def known_types(self, owners: set[str], columns: Mapping[str, Type | None]) -> dict[str, Type]:
        if len(owners) > MAX_OBJECT_TYPES:
            raise Refusal(f"The file names more than the limit of {MAX_OBJECT_TYPES} object types.")
        names = {owner.lower() for owner in owners}
        types = [each for each in ObjectType.objects.all() if each.name.lower() in names]
        headings = {fold(column): column for column in columns}
        known: dict[str, Type] = {}
        stored = Attribute.objects.filter(object_type__in=types, key__in=headings).exclude(type="")
        for each in stored:
            if chosen := columns[headings[each.key]]:
                self._require_allowed(each, chosen)
            elif known.setdefault(headings[each.key], Type(each.type)) != each.type:
                raise Refusal(
                    f"{quote(each.name)} has different types in the file's object types. "
                    "Import them one at a time."
                )
        return known

    def load(self, rows: Rows) -> tuple[int, int]:
        # One import at a time: two would lock the same records in different orders.
        sql.lock("import records")
        filled = ", ".join(["0", *(f"count({name})" for name in rows.others)])
        found = sql.fetch(f"SELECT object_type, {filled} FROM import_rows GROUP BY 1 ORDER BY 1")
        created = updated = 0
        for name, _, *counts in found:
            object_type = ObjectType.objects.get_or_create(
                name__iexact=name, defaults={"name": name}
            )[0]
            inserted, changed = self._upsert(rows, object_type, name)
            created, updated = created + inserted, updated + changed
            for column, count in zip(rows.others.values(), counts, strict=True):
                if count or len(found) == 1:
                    self._declare(object_type, column.heading, column.type)
        analyze("records_record", created)
        return created, updated

    def _upsert(self, rows: Rows, object_type: ObjectType, name: str) -> tuple[int, int]:
        """What the file has no column for stays as it is. An empty cell clears its attribute."""
        merged = f"""{rows.merged("record", "name", "locked")},
                     record.attributes - %(keys)s::text[] || excluded.attributes"""
        return upsert(
            f"""INSERT INTO records_record AS record (object_type_id, key, name, locked, attributes)
                SELECT %(type)s, id, coalesce(name, ''), coalesce(locked, false),
                       {rows.others_as_json}
                FROM import_rows WHERE object_type = %(name)s
                ON CONFLICT (object_type_id, key) DO UPDATE
                SET (name, locked, attributes) = ({merged})
                WHERE (record.name, record.locked, record.attributes) <> ({merged})""",
            {"type": object_type.pk, "name": name, "keys": rows.other_keys},
        )

    def _declare(self, object_type: ObjectType, heading: str, kind: Type | None) -> None:
        attribute = object_type.attributes.get_or_create(
            key=fold(heading), defaults={"name": heading, "type": kind or ""}
        )[0]
        if kind and attribute.type != kind:
            self._require_allowed(attribute, kind)
            attribute.type = kind
            if problem := attribute.retyping_problem():
                raise Refusal(problem, "type")
            attribute.save()

    def _require_allowed(self, attribute: Attribute, kind: Type) -> None:
        """A new type rewrites every record, and changes what rules and clauses match."""
        allowed = not self.user or self.user.has_perm("records.change_attribute")
        if attribute.type not in ("", kind) and not allowed:
            raise Refusal(
                f"{quote(attribute.name)} has the type {attribute.type}, which you may not change. "
                "Ask an administrator.",
                "type",
            )

    def export_stored(self, only: Only) -> Export:
        return export_records(self.narrow(Record.objects.order_by("pk"), only))


def export_records(records: QuerySet[Record]) -> Export:
    names = dict(ObjectType.objects.values_list("pk", "name"))
    present = [pk for pk in names if records.filter(object_type=pk).exists()]
    headings: dict[str, str] = {}
    for key, name in Attribute.objects.filter(object_type__in=present).values_list("key", "name"):
        headings.setdefault(key, name)

    def rows() -> Iterator[list[Any]]:
        columns = records.values_list("object_type", "key", "name", "locked", "attributes")
        for object_type, key, name, locked, attributes in columns.iterator(FETCHED):
            values = (attributes.get(each) for each in headings)
            numbers = [Decimal(value) if type(value) is int else value for value in values]
            yield [names[object_type], key, name, locked, *numbers]

    return Export(["object_type", "id", "name", "locked", *headings.values()], rows())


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

    def load(self, rows: Rows) -> tuple[int, int]:
        created = sql.execute(
            """INSERT INTO staged_row (request_id, object_type, id)
               SELECT request_id, object_type, id FROM import_rows r WHERE NOT EXISTS (
                   SELECT FROM staged_row s
                   WHERE s.request_id = r.request_id AND s.object_type = r.object_type
                     AND s.id = r.id)"""
        )
        analyze("staged_row", created)
        return created, 0

    def export_stored(self, only: Only) -> Export:
        rows = self.narrow(StagedRow.objects.order_by("pk"), only)
        return columns_of(rows, self.identity, id="key")
