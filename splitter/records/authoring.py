"""A user's own component that works on records, chosen by object type and WHERE clause."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from splitter.engine.authoring import OwnCode, Rows, as_given
from splitter.engine.component import Context, Result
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

    @property
    def record(self) -> Record | None:
        """The only record, in `work_one`. None if it has been deleted since the selection."""
        return Record.objects.filter(pk=self.id).first()


class OnRecords(RecordComponent[RecordSettings], OwnCode[RecordSettings]):
    settings_type = RecordSettings

    def parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return as_given(self.form, given)

    def freeze(self, request: Request) -> RecordSettings:
        return self.freeze_targets(request)

    def process(self, context: Context[RecordSettings], keys: Keys) -> Result:
        target = self.target(context)
        unmatched = self.unmatched(context, keys)
        parameters = self.parameters_of(context.run, target.parameters)
        rows = RecordRows(context, keys.without(unmatched), parameters, target.name)
        if rows.keys:
            self.work(rows)
        return replace(rows.result, unmatched=unmatched)
