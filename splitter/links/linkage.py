"""What a link must know of a kind beyond importing it. Apps register theirs in `linkages.py`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

from django.db import connection
from django.db.models import QuerySet

from console.kit.discovery import app_modules
from console.kit.files.table import BadRow
from console.kit.sql import identifier
from splitter.imports.file_rows import FileRows
from splitter.imports.kind_registry import Kind

L = TypeVar("L", bound="Linkage")

_registry: dict[str, type["Linkage"]] = {}


class Taken(NamedTuple):
    """A value of the table that is to become ours."""

    pk: int
    value: str | None
    is_initial: bool
    """Whether it was there when the link first read the row."""


class Linkage:
    """The methods that change stored rows are given SQL that selects their `link_pk`."""

    name = ""
    """Of its kind."""
    folded: Sequence[str] = ("object_type",)
    """The fields of its key that are found in any letter case."""
    blank = ""
    """What an empty field of its key stands for."""
    order: Sequence[str] = ()
    """The fields by which rows must be taken in, if their order matters."""

    written: Sequence[str] = ()
    """The fields that can be written back."""
    derived: Sequence[str] = ()
    """Those of them that an import can also give, but that a column gives only through `map`."""
    adopted: Sequence[str] = ()
    """Those that no import gives, and that `adopt` takes from the table."""
    claimed: Sequence[str] = ()
    """Those that only we can know, so that what a new row has there is a placeholder."""
    placeholders: Mapping[str, str] = {}
    """For some others, a value that only stands for none. So does a column's default."""
    changes_with_time = False
    """Whether their values may change although nothing is written."""
    neutral: Mapping[str, str] = {}
    """Where importing a field's own value would change something, the column that does not."""

    removable = "true"
    """An SQL condition for the stored rows that `remove` would change."""
    meant_to_go = "false"
    """One for those whose rows we have taken out of the table ourselves."""
    withdrawn = "false"
    """One for those that show by themselves that `remove` has changed them."""
    can_bring_back = False
    restores_deleted = False
    """Whether a sync brings back what someone has deleted in the console."""
    restores_edited = False
    """Whether it puts back the table's values where an upload or a user has changed them."""
    is_final = False
    """Whether what was taken in can never change. Later changes of its rows are then listed."""
    when_gone = ""
    """What becomes of a row that is gone, as a sentence."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    @property
    def key(self) -> Sequence[str]:
        """The fields that say which stored row a row of the table belongs to. `id` comes last."""
        return sorted(self.kind.identity, key=lambda name: name == "id")

    def check(self) -> None:
        """Refuses a link that cannot work."""

    def needs(self) -> list[str]:
        return []

    def bad_rows(self, rows: FileRows) -> Iterable[BadRow]:
        """Finds the rows for which the kind would refuse a whole file."""
        return []

    def stored(self) -> str:
        """Writes SQL for the stored rows: `link_pk`, the key's fields, and those named above."""
        raise NotImplementedError

    def remove(self, pks: str) -> int:
        """Does what becomes of the rows that are gone, and counts them."""
        return 0

    def bring_back(self, pks: str) -> int:
        """Takes back what `remove` did, for rows that are there again."""
        return 0

    def make_way(self, field: str, taken: Sequence[Taken]) -> None:
        """Prepares the stored rows, so that the import that follows does take these values."""

    def can_adopt(self, field: str, value: str) -> bool:
        return False

    def adopt(self, field: str, taken: Sequence[Taken]) -> Mapping[int, str]:
        """Makes these values ours. Returns those that it cannot, each with the reason."""
        raise NotImplementedError

    def after_many(self, count: int) -> None:
        """Is called once a sync has taken in so many rows."""


def register(linkage: type[L]) -> type[L]:
    _registry[linkage.name] = linkage
    return linkage


@cache
def linkages() -> Mapping[str, type[Linkage]]:
    app_modules("linkages")
    return _registry


def query_of(rows: QuerySet[Any, Any], *names: str, **paths: str) -> str:
    """Writes the SQL that `stored` gives. A column is named as its field, unless it has a path."""
    columns = {"link_pk": "pk", **{name: name for name in names}, **paths}
    values = rows.order_by().values_list(*columns.values())
    query = connection.ops.compose_sql(*values.query.sql_with_params())  # type: ignore[attr-defined]
    return f"SELECT * FROM ({query}) AS query ({', '.join(map(identifier, columns))})"
