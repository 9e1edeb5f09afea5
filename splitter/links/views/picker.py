"""A link's form as a page has it: with lists of the source's tables and columns to pick from."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import psycopg
from django import forms

from console.kit.files.text import fold
from console.kit.refusal import Refusal
from splitter.imports import kind_registry
from splitter.imports.fields import Field
from splitter.links.forms import LinkForm
from splitter.links.linkage import linkages
from splitter.sources import connections, looking
from splitter.sources.forms import Limits
from splitter.sources.schema import catalog
from splitter.sources.tables import family

FIRST_ROWS = 5
LONGEST_CELL = 60


class PairsByName(forms.Widget):
    """Reads pairs from inputs that are named after their first halves, such as `map-id`."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> dict[str, str]:
        if name in data:  # As `as_posted` has put the stored pairs in place of the typed ones.
            return dict(line.partition(": ")[::2] for line in data[name].splitlines())
        own = (key for key in data if key.startswith(f"{name}-") and data[key])
        return {key.removeprefix(f"{name}-"): data[key] for key in own}

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return False

    def as_posted(self, name: str, value: str | None) -> dict[str, list[str]]:
        return {name: [value or ""]}


class Ticked(forms.Widget):
    """Reads names from ticked boxes or, where the source cannot be asked, from lines."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        return [line for text in data.getlist(name) for line in text.splitlines() if line.strip()]

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return False

    def as_posted(self, name: str, value: str | None) -> dict[str, list[str]]:
        return {name: (value or "").splitlines()}


class PickedForm(LinkForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs, use_required_attribute=False)
        for name in ("map", "set", "write_back"):
            self.fields[name].widget = PairsByName()
        for name in ("columns", "leave_out", "children"):
            self.fields[name].widget = Ticked()

    @cached_property
    def picker(self) -> "Picker":
        return Picker({each.name: each.data if self.is_bound else each.initial for each in self})

    @property
    def mapping_errors(self) -> list[str]:
        return [str(each) for name in ("map", "set", "leave_out") for each in self[name].errors]

    @property
    def limits(self) -> list[forms.BoundField]:
        return [self[name] for name in Limits.base_fields]


@dataclass
class FieldRow:
    field: Field
    column: str
    value: str
    namesake: str
    """The column that gives the field, unless another is chosen."""

    @property
    def blank(self) -> str:
        return f"By its name: {self.namesake}" if self.namesake else "No column"

    @property
    def names(self) -> str:
        return json.dumps(list(self.field.suggestions()))


class Picker:
    """`typed` holds the form's values, which may be wrong."""

    def __init__(self, typed: Mapping[str, Any]) -> None:
        self.typed = {name: value for name, value in typed.items() if value}
        self.is_out = typed["direction"] == "out"
        self.sources = connections.known()
        self.source = str(typed["source"] or "")
        if not self.source and len(self.sources) == 1:
            self.source = self.sources[0]
        offered = kind_registry.registry if self.is_out else kind_registry.importable()
        self.kinds = [kind for kind in offered.values() if kind.is_stored]
        self.kind = next((kind for kind in self.kinds if kind.name == typed["kind"]), None)
        self.problem = ""
        self.tables: list[str] = []
        self.columns: list[str] = []
        self.first_rows: list[tuple[str | None, ...]] = []
        self.referring: list[str] = []
        if self.source and not self.is_out:
            try:
                self._read()
            except Refusal as refusal:
                self.problem = str(refusal)

    @property
    def rows(self) -> list[FieldRow]:
        if not self.kind:
            return []
        mapped, given = self.typed.get("map", {}), self.typed.get("set", {})
        fields = {fold(field.name): field for field in self.kind.fields}
        for name in [*mapped, *given]:
            fields.setdefault(fold(name), Field(name, "It is no field of this kind."))
        columns = {fold(name): name for name in self.columns}
        mapped, given = ({fold(k): v for k, v in each.items()} for each in (mapped, given))
        return [
            FieldRow(field, mapped.get(key, ""), given.get(key, ""), columns.get(key, ""))
            for key, field in fields.items()
            if field.name != "rule_deadline" or key in mapped
        ]

    @property
    def further_columns(self) -> list[str]:
        fields = {fold(field.name) for field in self.kind.fields} if self.kind else set()
        offered = [name for name in self.columns if fold(name) not in fields]
        return list(dict.fromkeys([*offered, *self.typed.get("columns", [])]))

    @property
    def children(self) -> list[str]:
        return list(dict.fromkeys([*self.referring, *self.typed.get("children", [])]))

    @property
    def written(self) -> list[tuple[str, str]]:
        linkage = self.kind and linkages().get(self.kind.name)
        chosen = self.typed.get("write_back", {})
        return [(name, chosen.get(name, "")) for name in (linkage.written if linkage else ())]

    def _read(self) -> None:
        with (
            looking.from_a_page(self.source) as connection,
            looking.harmlessly(connection, looking.PAGE_SECONDS),
        ):
            self.tables = catalog.table_names(connection, with_views=True)
            if not self.typed.get("table"):
                return
            table = catalog.named(connection, self.typed["table"])
            self.columns = list(table.columns)
            self.referring = list(family.descendants(connection, table))
            cells = ", ".join(catalog.abridged(table.columns, LONGEST_CELL))
            # The login may have the right to read only the columns that the link is to name.
            with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.QueryCanceled):
                query = f"SELECT {cells} FROM {table.sql} LIMIT {FIRST_ROWS}"
                self.first_rows = connection.execute(query).fetchall()
