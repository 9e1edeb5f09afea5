import calendar
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from django import forms
from django.contrib.auth.models import User
from django.db.models.expressions import RawSQL

from console.kit import sql
from console.kit.config.section import within
from console.kit.files.advice import option
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import TOTALS, BadRow
from console.kit.files.text import fold
from console.kit.refusal import Refusal
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows
from splitter.imports.kind_registry import REPLACE_HELP, Comparable, Kind, Only, register
from splitter.imports.options import Options
from splitter.planning.facts import loading
from splitter.planning.facts.file_layout import Layout
from splitter.planning.facts.reports import export_facts
from splitter.planning.models import Cube, Value
from splitter.planning.rules import filters, notation
from splitter.planning.rules.notation import MAX_VALUE, UNASSIGNED
from splitter.planning.rules.shapes import CUBE, Level, Shape
from splitter.planning.storage import literal, table

MONTHS = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
# A heading such as 2026, Q1, 2026-03 or Mar, but not “Total 2026”.
PERIOD = re.compile(
    rf"(?:{MONTHS}|[a-z]{{0,2}}[0-9]+)(?:[-/. ']*[a-z]{{0,2}}[0-9]+)*", re.IGNORECASE
)


class FactOptions(forms.Form):
    replace = forms.CharField(
        required=False,
        help_text=REPLACE_HELP.format("scenario: 3, year: 2026"),
    )
    across = forms.CharField(
        required=False,
        help_text="For a file with a column for each year or period: the characteristic whose "
        "values those headings are. Default: none.",
    )
    key_figure = forms.CharField(
        required=False,
        help_text="The key figure that those columns hold. Default: the cube's only one.",
    )


def fields_of(cubes: Iterable[Cube]) -> list[Field]:
    level = Level.whole([cube.shape for cube in cubes], several=False)
    return [
        Field(CUBE, "The name of the cube.", required=True, names=Cube),
        *(
            Field(name, f"A characteristic. Empty is {UNASSIGNED}.", max_length=MAX_VALUE)
            for name in level.characteristics
        ),
        *(Field(name, "A key figure. Empty is zero.", Type.NUMBER) for name in level.decimals),
    ]


class EveryCubesFields(Sequence[Field]):
    """Read when they are used, since kinds are registered and listed without a database."""

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Field]:
        return iter(fields_of(Cube.objects.all()))

    def __getitem__(self, index: Any) -> Any:
        return [*iter(self)][index]

    def __len__(self) -> int:
        return sum(1 for _ in self)


@register
class Facts(Kind):
    name = "plan-facts"
    label = "Planning facts"
    fields: Sequence[Field] = EveryCubesFields()
    identity = ()  # The rows for one cell are summed.
    form = FactOptions
    import_permission = "planning.change_facts"
    export_permission = "planning.view_cube"

    cubes: list[Cube]
    is_one_cube: bool

    _lost_lines: Sequence[int] = ()
    """The bad rows that stand for facts, as a row of totals does not."""

    def for_import(self, options: Options, user: User | None = None) -> Self:
        own = super().for_import(options, user)
        named = [value.strip() for name, value in options.set.items() if fold(name) == CUBE]
        own.cubes = [Cube.find(name, "set") for name in named] or list(Cube.objects.all())
        own.is_one_cube, own.fields = bool(named), fields_of(own.cubes)
        if own.chosen["across"]:
            own.others, own.typed_by = "values of a characteristic", CUBE
        elif own.chosen["key_figure"]:
            raise Refusal(f"{option('key_figure')} goes with {option('across')}.", "key_figure")
        return own

    def require_columns(self, has: Callable[[str], bool]) -> None:
        if self.is_one_cube:
            self._layout(self.cubes[0].shape, has)
            self._slice(self.cubes[0].shape)

    def known_types(self, owners: set[str], columns: Mapping[str, Type | None]) -> dict[str, Type]:
        known = set(Value.objects.of(self.chosen["across"]))
        return {
            heading: Type.NUMBER if heading in known or PERIOD.fullmatch(heading) else Type.TEXT
            for heading in columns
        }

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        if not self.is_one_cube:
            named = {name for (name,) in sql.fetch("SELECT DISTINCT cube FROM import_rows")}
            self.cubes = [cube for cube in self.cubes if cube.name in named]
        names = literal([cube.name for cube in self.cubes])
        bad = rows.where(f"r.cube <> ALL({names})", CUBE, "is not a cube")
        self._lost_lines = [*rows.unread, *(row.line for row in bad)]
        for name in filter(rows.has, {n for cube in self.cubes for n in cube.characteristics}):
            # A line of totals would be taken for a fact, and double every sum.
            found = sql.fetch(f"SELECT DISTINCT {sql.identifier(name)} FROM import_rows")
            if totals := {value for (value,) in found if TOTALS.fullmatch(value or "")}:
                unlisted = literal(sorted(totals.difference(Value.objects.of(name))))
                problem = "looks like a line of totals. If it is a value, add it to master data"
                bad += rows.where(f"r.{sql.identifier(name)} = ANY({unlisted})", name, problem)
        return bad

    def load(self, rows: FileRows) -> tuple[int, int]:
        results = [self._load(cube, rows) for cube in loading.guarded(self.cubes)]
        rows.count = sum(each.cells for each in results)
        if rounded := sum(each.rounded for each in results):
            self.notes.append(f"Values rounded to their key figure's decimals: {rounded:,}.")
        if self.chosen["replace"] and rows.is_whole:
            self.removed = sum(each.removed for each in results)
        return sum(each.created for each in results), sum(each.updated for each in results)

    def compared(self, ids: RawSQL) -> Comparable:
        """A fact has no id, so it takes those that have the values of the file's first lines."""
        cubes = [cube.shape for cube in self.cubes]
        names = Level.whole(cubes, several=False).characteristics
        values = {name: _values_in_file(name) for name in names}
        region = filters.exactly({name: found for name, found in values.items() if found})
        return Comparable(export_facts(cubes, region), [CUBE, *names])

    def export_stored(self, only: Only) -> Export:
        region = filters.fixed_region(notation.parse("\n".join(map(":".join, only.items()))))
        everything = Level.whole([cube.shape for cube in Cube.objects.all()], several=True)
        everything.require_region(region)
        return export_facts(everything.reached(region), region)

    def _layout(self, cube: Shape, has: Callable[[str], bool]) -> Layout:
        return Layout.of(cube, has, self.chosen["across"], self.chosen["key_figure"])

    def _load(self, cube: Shape, rows: FileRows) -> loading.Loaded:
        layout = self._layout(cube, rows.has)
        query = layout.query(rows, self.notes)
        loaded = loading.load(cube, query, layout.figures, self._slice(cube))
        if loaded.removed and rows.is_whole:
            self.refuse_to_skip(self._lost_lines, "it may hold a fact that would be removed")
        if loaded.updated and self._lost_lines and _count(query) > loaded.cells:
            reason = "the file's rows are summed, and it may be part of a stored fact that changes"
            self.refuse_to_skip(self._lost_lines, reason)
        if loaded.updated and rows.unread:
            reason = "it may be part of a stored fact that another row changes"
            self.refuse_to_skip(_lines_of_shared_cells(rows, layout), reason)
        if loaded.created:
            sql.execute(f"ANALYZE {table(cube)}")
        return loaded

    def _slice(self, cube: Shape) -> filters.Region | None:
        if not self.chosen["replace"]:
            return None
        with within(option("replace")):
            region = filters.fixed_region(notation.parse(self.chosen["replace"]))
            if not region:
                raise Refusal("Name a characteristic and its values, such as “scenario: 3”.")
            Level.whole([cube], several=True).require_characteristics(region)
        return region


def _count(query: str) -> int:
    return sql.fetch(f"SELECT count(*) FROM ({query}) AS facts")[0][0]


def _lines_of_shared_cells(rows: FileRows, layout: Layout) -> list[int]:
    """Finds the bad rows that have the cell of a good one, or whose cell cannot be read."""
    names = [CUBE, *layout.characteristics]
    cells = {
        line: [read[name] or UNASSIGNED for name in names]
        for line, read in rows.unread.items()
        if read.keys() >= set(names)
    }
    own = ", ".join(f"coalesce({sql.identifier(name)}, '{UNASSIGNED}')" for name in names)
    shared = sql.fetch(
        f"""SELECT key::int FROM jsonb_each({literal(json.dumps(cells))}::jsonb) WHERE value IN (
                SELECT to_jsonb(ARRAY[{own}]) FROM import_rows
                WHERE cube = {literal(layout.cube.name)})"""
    )
    return [*(rows.unread.keys() - cells.keys()), *(line for (line,) in shared)]


def _values_in_file(characteristic: str) -> list[str]:
    name = sql.identifier(characteristic)
    first_lines = f"SELECT {name} FROM import_rows ORDER BY line LIMIT 1000"
    found = sql.fetch(f"SELECT DISTINCT {name} FROM ({first_lines}) AS r WHERE {name} IS NOT NULL")
    return [value for (value,) in found]
