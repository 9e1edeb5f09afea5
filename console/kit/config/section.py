"""The sections of a configuration file. An app declares its own in `sections.py`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from django import forms
from django.db import models, transaction

from console.kit.forms import bind
from console.kit.refusal import Refusal, quote, require_known, unknown

Entry = dict[str, Any]

registry: dict[str, "Section"] = {}
guards: list[Callable[[], AbstractContextManager[None]]] = []
"""Each surrounds the applying of a whole file, and may refuse what that has come to."""


@dataclass(frozen=True)
class Sublist:
    """A list within an entry. It replaces the stored rows or, given a `key`, adds to them."""

    form: type[forms.ModelForm[Any]]
    parent: str
    key: str = ""
    check: Callable[[list[Any]], object] = lambda rows: None
    """Refuses rows that are wrong only together."""

    def stored(self, owner: models.Model) -> models.QuerySet[Any]:
        return _manager(self.form).filter(**{self.parent: owner}).order_by("pk")

    def dump(self, owner: models.Model) -> list[Entry]:
        return [_dump(self.form, row) for row in self.stored(owner)]

    def apply(self, owner: models.Model, entries: list[Entry]) -> None:
        before = self.dump(owner)
        with transaction.atomic():
            if not self.key:
                self.stored(owner).delete()
            for number, entry in enumerate(entries, start=1):
                row = _manager(self.form).model(**{self.parent: owner})
                if self.key:
                    match = {f"{self.key}__iexact": str(entry.get(self.key))}
                    row = self.stored(owner).filter(**match).first() or row
                with within(f"entry {number}"):
                    _save(self.form, entry, row)
            self.check(list(self.stored(owner)))
            # Rows that were written again as they were must not fill the audit log.
            transaction.set_rollback(self.dump(owner) == before)


@dataclass(frozen=True)
class Section:
    """Sections apply by `order`, so each may refer to those with a lower one."""

    name: str
    form: type[forms.ModelForm[Any]]
    order: int
    key: str = "name"
    key_in_file: str = "name"
    lists: Mapping[str, Sublist] = field(default_factory=dict)
    tables: Sequence[str] = ()
    """Inline tables: `goal = { after = … }` fills `goal_after`, and resets the other `goal_…`."""

    def __post_init__(self) -> None:
        registry[self.name] = self

    def dump(self) -> list[Entry]:
        return [self._entry(each) for each in _manager(self.form).order_by(self.key)]

    @transaction.atomic
    def apply(self, entry: Entry) -> str:
        """Returns `created`, `updated` or `unchanged`. A key that is left out keeps its value."""
        fields = [name for name in self.form.base_fields if name != self.key]
        fields = [name for name in fields if name.partition("_")[0] not in self.tables]
        known = [self.key_in_file, *fields, *self.tables, *self.lists]
        require_known("key", entry, known)
        if self.key_in_file not in entry:
            raise Refusal(f"{quote(self.key_in_file)} is missing.")
        identity = str(entry[self.key_in_file]).strip().replace("\0", "")
        stored = _manager(self.form).filter(**{self.key: identity}).first()
        before = stored and self._entry(stored)
        values = {name: entry[name] for name in fields if name in entry}
        for name in self.tables:
            if name in entry:
                with within(name):
                    values |= self._flatten(name, entry[name])
        saved = _save(self.form, {self.key: entry[self.key_in_file], **values}, stored)
        for name, rows in self.lists.items():
            if name in entry:
                with within(name):
                    rows.apply(saved, require_entries(entry[name]))
        if before is None:
            return "created"
        saved.refresh_from_db()
        unchanged = self._entry(saved) == before
        transaction.set_rollback(unchanged)
        return "unchanged" if unchanged else "updated"

    def _entry(self, instance: models.Model) -> Entry:
        values = _dump(self.form, instance)
        for name in self.tables:
            defaults = self._defaults(name)
            table = {key: values.pop(f"{name}_{key}", defaults[key]) for key in defaults}
            if table != defaults:
                values[name] = {key: each for key, each in table.items() if each is not None}
        lists = {name: rows.dump(instance) for name, rows in self.lists.items()}
        return {self.key_in_file: values.pop(self.key), **values, **lists}

    def _defaults(self, table: str) -> Entry:
        return {
            name.removeprefix(f"{table}_"): None if callable(each.initial) else each.initial
            for name, each in self.form.base_fields.items()
            if name.startswith(f"{table}_")
        }

    def _flatten(self, table: str, given: object) -> Entry:
        defaults = self._defaults(table)
        if not isinstance(given, dict):
            raise Refusal(f"Expected a table, written {{ {next(iter(defaults))} = … }}.")
        require_known("key", given, defaults)
        return {f"{table}_{key}": each for key, each in (defaults | given).items()}


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{place}: {refusal}", refusal.field) from refusal


def require_entries(value: object) -> list[Entry]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise Refusal("Expected a list of tables, written [[name]] or [{ … }, { … }].")
    return value


def _manager(form: type[forms.ModelForm[Any]]) -> models.Manager[Any]:
    return form._meta.model._default_manager


def _key_of(field: forms.ModelChoiceField[Any]) -> str:
    """Gives the name by which a file refers to something.

    That is the key of its section, never a database id.
    """
    assert field.queryset is not None
    model = field.queryset.model
    return next(each.key for each in registry.values() if _manager(each.form).model is model)


def _save(form: type[forms.ModelForm[Any]], entry: Entry, instance: models.Model | None) -> Any:
    values = dict(entry)
    for name, each in form.base_fields.items():
        if isinstance(each, forms.ModelChoiceField) and entry.get(name, "") != "":
            assert each.queryset is not None
            ids = dict(each.queryset.values_list(_key_of(each), "pk"))
            if str(entry[name]) not in ids:
                raise unknown(name.replace("_", " "), str(entry[name]), ids, name)
            values[name] = ids[str(entry[name])]
    bound = bind(form, values, instance=instance)
    try:
        # A form does not check constraints that involve a field it lacks, such as the parent.
        bound.instance.validate_constraints()
    except forms.ValidationError as error:
        raise Refusal(" ".join(error.messages)) from error
    return bound.save()


def _dump(form: type[forms.ModelForm[Any]], instance: models.Model) -> Entry:
    initial = form(instance=instance).initial
    entry = {}
    for name, each in form.base_fields.items():
        value = initial.get(name)
        if value in each.empty_values:
            continue
        if isinstance(each, forms.ModelChoiceField):
            assert each.queryset is not None
            value = getattr(each.queryset.get(pk=value), _key_of(each))
        elif isinstance(value, Decimal):
            value = int(value) if value == int(value) else value.normalize()
        entry[name] = _without_nulls(value)
    return entry


def _without_nulls(value: Any) -> Any:
    """Turns nulls into empty text. TOML has none, and to a form the two mean the same."""
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    return "" if value is None else value
