from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, Self

from django.contrib.auth.models import User
from django.db.models import QuerySet

from console.kit import sql
from console.kit.files.export import Export
from console.kit.files.survey import Type
from console.kit.files.table import BadRow
from console.kit.refusal import Refusal
from splitter.engine.request import MAX_NAME
from splitter.imports.exporting import FETCHED, columns_of
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows, analyze, upsert
from splitter.imports.kind_registry import Kind, Only, register
from splitter.imports.options import Options
from splitter.records.attribute_types import AttributeTypes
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

    types: AttributeTypes

    def for_import(self, options: Options, user: User | None = None) -> Self:
        own = super().for_import(options, user)
        own.types = AttributeTypes(user)
        return own

    def known_types(self, owners: set[str], columns: Mapping[str, Type | None]) -> dict[str, Type]:
        if len(owners) > MAX_OBJECT_TYPES:
            raise Refusal(f"The file names more than the limit of {MAX_OBJECT_TYPES} object types.")
        return self.types.known(owners, columns)

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        return self.types.misfits(rows)

    def load(self, rows: FileRows) -> tuple[int, int]:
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
                    self.types.declare(object_type, column.heading, column.type)
        analyze("records_record", created)
        return created, updated

    def _upsert(self, rows: FileRows, object_type: ObjectType, name: str) -> tuple[int, int]:
        """Saves the records.

        What the file has no column for stays as it is. An empty cell clears its attribute.
        """
        merged = f"""{rows.merged("record", "name", "locked")},
                     record.attributes - %(keys)s::text[] || excluded.attributes"""
        return upsert(
            f"""INSERT INTO records_record AS record (object_type_id, key, name, locked, attributes)
                SELECT %(type)s, id, coalesce(name, ''), coalesce(locked, false),
                       {rows.others_as_json(self.types.casts(object_type))}
                FROM import_rows WHERE object_type = %(name)s
                ON CONFLICT (object_type_id, key) DO UPDATE
                SET (name, locked, attributes) = ({merged})
                WHERE (record.name, record.locked, record.attributes) <> ({merged})""",
            {"type": object_type.pk, "name": name, "keys": rows.other_keys},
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

    def load(self, rows: FileRows) -> tuple[int, int]:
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
