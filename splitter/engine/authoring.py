"""A user's own component: parameters, a selection, and a function of a chunk."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import UUID, uuid5

from django import forms
from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet

from console.kit.forms import bind
from splitter.engine.component import Component, Context, Result, Selection, Settings, cleaned
from splitter.engine.inputs import Inputs
from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.engine.request import Request

S = TypeVar("S", bound=Settings)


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
    def id(self) -> Any:
        """The only key, in `work_one`."""
        (only,) = self.ids
        return only

    @property
    def idempotency_key(self) -> str:
        """Is the same for this key after a crash, a retry and a take-over, and in no other run."""
        (only,) = self.keys.texts
        first_run = self.context.state(_first_run)
        return str(uuid5(first_run, f"{self.context.step.subject} {only}"))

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


class OwnCode(Component[S]):
    """What the bases of users' components share. A subclass gives `work` or `work_one`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A component of version 0.1.0 may have a helper of that name, beside its `work`.
        cls.one_by_one = cls.work is OwnCode.work and cls.work_one is not OwnCode.work_one

    def work(self, rows: Any) -> None:
        self.work_one(rows)

    def work_one(self, row: Any) -> None:
        """Does one key in a transaction of its own, so that no key is ever tried in halving."""
        raise NotImplementedError

    def with_inputs(self, request: Request, inputs: Inputs) -> Request:
        """An input that is a field of the form passes its checks. Any other is given as it is."""
        fields = self.form.base_fields
        return super().with_inputs(
            request, {name: inputs[name] for name in inputs if name in fields}
        )

    def parameters_of(self, run: Run, given: Mapping[str, Any]) -> dict[str, Any]:
        return {name: each.value for name, each in run.inputs.items()} | cleaned(self.form, given)


def _first_run(context: Context[Any]) -> UUID:
    return context.run.lineage()[-1].uuid


class GivenSettings(Settings):
    """Its only fields are the parameters of a user's own form."""


class OnKeys(OwnCode[GivenSettings]):
    """Works in the console's own database, in the transaction that marks the chunk done."""

    settings_type = GivenSettings
    key_type = "bigint"

    def select(self, parameters: dict[str, Any]) -> QuerySet[Any, Any] | Iterable[Any]:
        """Gives a query, whose primary keys are taken unless it names one column, or the keys."""
        raise NotImplementedError

    def freeze(self, request: Request) -> GivenSettings:
        return GivenSettings(**as_given(self.form, request.parameters))

    def next_step(self, context: Context[GivenSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        keys = self.select(self._parameters(context))
        if isinstance(keys, QuerySet) and keys.query.default_cols:
            keys = keys.values("pk")
        if isinstance(keys, QuerySet) and keys.db != DEFAULT_DB_ALIAS:
            # The engine can store a query's keys only within its own database.
            keys = [key for (key,) in keys.query.get_compiler(keys.db).results_iter()]
        if not isinstance(keys, QuerySet):
            keys = Keys.cut(sorted(set(keys) - {None}), context.chunk_size, self.key_type)
        return Selection("Rows", keys, key_type=self.key_type)

    def process(self, context: Context[GivenSettings], keys: Keys) -> Result:
        rows = Rows(context, keys, self._parameters(context))
        self.work(rows)
        return rows.result

    def _parameters(self, context: Context[GivenSettings]) -> dict[str, Any]:
        return self.parameters_of(context.run, context.settings.model_extra or {})
