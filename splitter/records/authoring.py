"""A user's own component that works on records, chosen by object type and WHERE clause."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from splitter.engine.authoring import Rows, as_given
from splitter.engine.component import Context, Result, cleaned
from splitter.engine.keys import Keys
from splitter.engine.request import Request
from splitter.records.component import RecordComponent
from splitter.records.frozen import RecordSettings
from splitter.records.models import Record


@dataclass
class RecordRows(Rows):
    object_type: str

    @property
    def records(self) -> QuerySet[Record]:
        return Record.objects.filter(pk__in=RawSQL(self.sql, []))


class OnRecords(RecordComponent[RecordSettings]):
    settings_type = RecordSettings

    def work(self, rows: RecordRows) -> None:
        raise NotImplementedError

    def parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return as_given(self.form, given)

    def freeze(self, request: Request) -> RecordSettings:
        return self.freeze_targets(request)

    def process(self, context: Context[RecordSettings], keys: Keys) -> Result:
        target = self.target(context)
        unmatched = self.unmatched(context, keys)
        parameters = cleaned(self.form, target.parameters)
        rows = RecordRows(context, keys.without(unmatched), parameters, target.name)
        if rows.keys:
            self.work(rows)
        return replace(rows.result, unmatched=unmatched)
