"""A user's own component: parameters, a selection, and a function of a chunk."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet

from console.kit.forms import bind
from splitter.engine import context
from splitter.engine.component import Component, Result, Selection
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step


@dataclass
class Rows:
    """One chunk or, while a bad row is being looked for, a part of one."""

    step: Step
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
        self.step.run.log(message, server=context.current_attempt().server)


def as_given(form: type[forms.Form], given: Mapping[str, Any]) -> dict[str, Any]:
    """Valid, and with the defaults, but not cleaned: JSON would turn a date back into text."""
    values = bind(form, given, "parameter").data
    return {name: value for name, value in values.items() if value is not None or name in given}


def cleaned(form: type[forms.Form], given: Mapping[str, Any]) -> dict[str, Any]:
    return bind(form, given, "parameter").cleaned_data


class OnKeys(Component):
    """Works in the console's own database, in the transaction that marks the chunk done."""

    key_type = "bigint"

    def select(self, parameters: dict[str, Any]) -> QuerySet[Any, Any] | Iterable[Any]:
        """A query, whose primary keys are taken unless it names one column, or the keys."""
        raise NotImplementedError

    def work(self, rows: Rows) -> None:
        raise NotImplementedError

    def parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return as_given(self.form, given)

    def next_step(self, run: Run) -> Selection | None:
        if run.steps.exists():
            return None
        keys = self.select(cleaned(self.form, run.frozen))
        if isinstance(keys, QuerySet) and keys.query.default_cols:
            keys = keys.values("pk")
        if isinstance(keys, QuerySet) and keys.db != DEFAULT_DB_ALIAS:
            # The engine can stage a query only within its own database.
            keys = [key for (key,) in keys.query.get_compiler(keys.db).results_iter()]
        if not isinstance(keys, QuerySet):
            keys = Keys.cut(sorted(set(keys) - {None}), run.chunk_size, self.key_type)
        return Selection("Rows", keys, key_type=self.key_type)

    def process(self, step: Step, keys: Keys) -> Result:
        rows = Rows(step, keys, cleaned(self.form, step.run.frozen))
        self.work(rows)
        return rows.result
