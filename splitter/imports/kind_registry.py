"""A kind of data that files carry. Apps register theirs in `kinds.py`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from datetime import tzinfo
from typing import Any, NamedTuple, Self, TypeVar

from django import forms
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.dispatch import Signal

from console.kit.files.advice import option
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from console.kit.forms import bind
from console.kit.refusal import Refusal, require_known, unknown
from splitter.engine.models import Run
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows
from splitter.imports.options import Options

K = TypeVar("K", bound="Kind")
Only = Mapping[str, str]
"""The value that an export's rows must have, for some of the kind's `filters`."""

registry: dict[str, "Kind"] = {}
about_to_load = Signal()
"""Is sent with the `kind`, once a file's rows have been checked."""

REPLACE_HELP = (
    "A filter, such as “{}”. Of the stored rows that it matches, those that the file does not "
    "have are removed. Default: nothing is removed."
)


class Comparable(NamedTuple):
    export: Export
    identity: Sequence[str]
    """The headings that tell one of its rows from another."""


class Kind:
    name = ""
    label = ""
    fields: Sequence[Field] = ()
    """Empty for a kind that is only exported."""
    identity: Sequence[str] = ()
    """The text fields that tell one row from another. Empty: no row repeats another."""
    others = ""
    """What the remaining columns become. Empty: they are left out, and named."""
    typed_by = ""
    """Where the remaining columns have types, the field on whose values those depend."""
    import_permission = "imports.add_upload"
    export_permission = ""
    filters: Mapping[str, str] = {}
    """What an export can be narrowed by: each field, with its ORM lookup."""
    form: type[forms.Form] = forms.Form
    """Options of its own, none required. The field `record_overdue` is also `--record-overdue`."""

    # Of one import, and so only on the copy that `for_import` returns.
    chosen: Mapping[str, Any]
    """The values of `form`."""
    zone: tzinfo
    """Where the days are meant that come without a time."""
    skips_bad_rows: bool
    notes: list[str]
    """What is added here is shown with the import's result, and in its preview."""
    removed: int | None
    """How many stored rows `load` has removed, if it was asked to remove any."""

    @property
    def is_stored(self) -> bool:
        """Whether it can be exported without naming a run."""
        return type(self).export_stored is not Kind.export_stored

    def for_import(self, options: Options, user: User | None = None) -> Self:
        """Makes a copy of the kind for one import.

        The user's permissions may limit it. A command and a saved job have no user.
        """
        own = copy(self)
        own.chosen, own.zone, own.notes = self.choose(options.own), options.zone, []
        own.removed, own.skips_bad_rows = None, options.skip_bad_rows
        return own

    def refuse_to_skip(self, lines: Sequence[int], reason: str) -> None:
        """Refuses if any of these bad lines is skipped, which would damage what is stored."""
        # A preview goes on past bad rows in any case, and lists them.
        if lines and self.skips_bad_rows:
            raise Refusal(
                f"Line {min(lines):,} cannot be skipped, so nothing was imported: {reason}. "
                f"Correct the file. Without {option('skip_bad_rows')}, its bad rows are listed.",
                "file",
            )

    def choose(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if strange := [name for name in given if name not in self.form.base_fields]:
            raise Refusal(f"An import of {self.name} takes no {option(strange[0])}.", strange[0])
        return bind(self.form, given).cleaned_data

    def exported_only(self, headings: Sequence[str]) -> list[str]:
        """Gives the columns that an export of this kind adds, if the file is one."""
        return []

    def require_columns(self, has: Callable[[str], bool]) -> None:
        """Refuses a file that lacks more than a field's `required` can say."""

    def known_types(self, owners: set[str], columns: Mapping[str, Type | None]) -> dict[str, Type]:
        """Gives the types that the other columns already have, for these values of `typed_by`.

        A column comes with the type that the user has chosen for it, if any.
        """
        return {}

    def may_leave_text(self, heading: str) -> bool:
        """Says whether a column that is known as text may take the type that the file shows."""
        return False

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        """Takes the locks that loading needs, and finds the rows that stored data rules out."""
        return []

    def load(self, rows: FileRows) -> tuple[int, int]:
        """Saves the rows, and returns how many were created and how many updated.

        A preview calls it too, and rolls back. So it does nothing outside the transaction.
        """
        raise NotImplementedError

    def compared(self, ids: RawSQL) -> Comparable | None:
        """Exports the stored rows that have these ids, to show them before and after a preview."""
        return None

    def export(self, run: Run | None, only: Only) -> Export:
        return self.export_run(run, only) if run else self.export_stored(only)

    def export_stored(self, only: Only) -> Export:
        raise Refusal(f"An export of {self.name} needs {option('run')}.", "run")

    def export_run(self, run: Run, only: Only) -> Export:
        raise Refusal(f"An export of {self.name} takes no {option('run')}.", "run")

    def narrow(self, rows: QuerySet[Any, Any], only: Only) -> QuerySet[Any, Any]:
        require_known("filter", only, self.filters)
        return rows.filter(**{self.filters[name]: value for name, value in only.items()})


def register(kind: type[K]) -> type[K]:
    registry[kind.name] = kind()
    return kind


def importable() -> dict[str, Kind]:
    return {name: kind for name, kind in registry.items() if kind.fields}


def own_options() -> dict[str, forms.Field]:
    """Gives the options of every kind, for where they are declared before the kind is known."""
    found = {
        name: field for kind in registry.values() for name, field in kind.form().fields.items()
    }
    found["replace"].help_text = REPLACE_HELP.format("object_type: Account” or “year: 2026")
    return found


def find(name: str, importing: bool = False) -> Kind:
    if name not in registry:
        raise unknown("kind", name, importable() if importing else registry, "kind")
    if importing and name not in importable():
        raise Refusal(f"{name} can only be exported.", "kind")
    return registry[name]
