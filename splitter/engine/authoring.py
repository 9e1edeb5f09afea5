"""A user's own component: parameters, a selection, and a function of a chunk."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet

from console.kit.forms import bind
from splitter.engine.component import Component, Context, Result, Selection, Settings, cleaned
from splitter.engine.keys import Keys
from splitter.engine.request import Request


@dataclass
class Rows:
    """One chunk or, while a bad row is being looked for, a part of one."""

    context: Context[Any]
    keys: Keys
    parameters: dict[str, Any]
    counters: Counter[str] = field(default_factory=Counter, init=False)
    skipped: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def ids(self) -> list[Any]:
        return self.keys.values

    @property
    def sql(self) -> str:
        """A SELECT of the ids. It holds no `%`, so it can go into a query with parameters."""
        escapes = str.maketrans({"\\": "\\\\", "'": "''", "%": "\\045"})
        return f"SELECT unnest(E'{self.keys.literal.translate(escapes)}'::{self.keys.type}[]) AS id"

    @property
    def result(self) -> Result:
        return Result(self.counters, skipped=self.skipped)

    def count(self, name: str, number: int = 1) -> None:
        self.counters[name] += number

    def skip(self, id: object, reason: str) -> None:
        self.skipped[str(id)] = reason

    def log(self, message: str) -> None:
        self.context.run.log(message, server=self.context.attempt.server)


def as_given(form: type[forms.Form], given: Mapping[str, Any]) -> dict[str, Any]:
    """Checks the parameters and adds the defaults, but leaves them as text.

    They are cleaned anew for each use, because JSON would turn a date back into text.
    """
    values = bind(form, given, "parameter").data
    return {name: value for name, value in values.items() if value is not None or name in given}


class GivenSettings(Settings):
    """Its only fields are the parameters of a user's own form."""

    def cleaned(self, form: type[forms.Form]) -> dict[str, Any]:
        return cleaned(form, self.model_extra or {})


class OnKeys(Component[GivenSettings]):
    """Works in the console's own database, in the transaction that marks the chunk done."""

    settings_type = GivenSettings
    key_type = "bigint"

    def select(self, parameters: dict[str, Any]) -> QuerySet[Any, Any] | Iterable[Any]:
        """Gives a query, whose primary keys are taken unless it names one column, or the keys."""
        raise NotImplementedError

    def work(self, rows: Rows) -> None:
        raise NotImplementedError

    def freeze(self, request: Request) -> GivenSettings:
        return GivenSettings(**as_given(self.form, request.parameters))

    def next_step(self, context: Context[GivenSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        keys = self.select(context.settings.cleaned(self.form))
        if isinstance(keys, QuerySet) and keys.query.default_cols:
            keys = keys.values("pk")
        if isinstance(keys, QuerySet) and keys.db != DEFAULT_DB_ALIAS:
            # The engine can store a query's keys only within its own database.
            keys = [key for (key,) in keys.query.get_compiler(keys.db).results_iter()]
        if not isinstance(keys, QuerySet):
            keys = Keys.cut(sorted(set(keys) - {None}), context.chunk_size, self.key_type)
        return Selection("Rows", keys, key_type=self.key_type)

    def process(self, context: Context[GivenSettings], keys: Keys) -> Result:
        rows = Rows(context, keys, context.settings.cleaned(self.form))
        self.work(rows)
        return rows.result
