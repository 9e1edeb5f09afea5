"""Finds one cube's facts among a file's columns."""

from collections.abc import Callable
from dataclasses import dataclass

from console.kit import sql
from console.kit.files.advice import advise, option
from console.kit.files.cells import Type
from console.kit.refusal import Refusal, some, unknown
from splitter.imports.file_rows import FileRows
from splitter.imports.reading.columns import left_out_note, no_column
from splitter.planning.rules.notation import MAX_VALUE, UNASSIGNED
from splitter.planning.rules.shapes import Shape
from splitter.planning.storage import column, literal


@dataclass
class Layout:
    """A column for each key figure or, with `across`, for each value of that characteristic."""

    cube: Shape
    across: str
    characteristics: list[str]
    """Those that have a column."""
    figures: list[str]

    @classmethod
    def of(cls, cube: Shape, has: Callable[[str], bool], across: str, figure: str) -> "Layout":
        if across and across not in cube.characteristics:
            raise unknown("characteristic", across, cube.characteristics, "across")
        names = [name for name in cube.characteristics if name != across]
        if lacking := [name for name in names if not has(name)]:
            name = lacking[0]
            remedy = advise(command=f"use --across {name}", screen=f"name it in {option('across')}")
            raise no_column(name, f"If the headings of several columns are its values, {remedy}.")
        figures = [_held_across(cube, figure)] if across else list(filter(has, cube.decimals))
        if not figures:
            raise Refusal(
                f"No column gives a key figure of {cube.name}: {some(list(cube.decimals))}. "
                + advise(command="Name one with --map FIELD=COLUMN.", screen="Choose one."),
                "map",
            )
        return cls(cube, across, names, figures)

    def query(self, rows: FileRows, notes: list[str]) -> str:
        """Selects the facts, and adds to `notes` what it passes over or fills in."""
        # Merged cells, and a pivot table's rows, leave a value out where it repeats.
        self._count_empty(self.characteristics, f"characteristics taken as {UNASSIGNED}", notes)
        values, source = self._wide(rows, notes) if self.across else self._long(notes)
        cell = [
            f"""coalesce({sql.identifier(name)}, '{UNASSIGNED}') AS {column(name)}"""
            for name in self.characteristics
        ]
        return (
            f"SELECT {', '.join(cell + values)} FROM {source} AND cube = {literal(self.cube.name)}"
        )

    def _count_empty(self, names: list[str], what: str, notes: list[str]) -> None:
        counts = " + ".join(["0", *(f"count(*) - count({sql.identifier(name)})" for name in names)])
        found = sql.fetch(f"SELECT {counts} FROM import_rows WHERE cube = %s", [self.cube.name])
        if found and (empty := found[0][0]):
            notes.append(f"Empty {what} in {self.cube.name}: {empty:,}.")

    def _long(self, notes: list[str]) -> tuple[list[str], str]:
        self._count_empty(self.figures, "key figures taken as zero", notes)
        values = [f"coalesce({sql.identifier(name)}, 0) AS {column(name)}" for name in self.figures]
        return values, "import_rows WHERE true"

    def _wide(self, rows: FileRows, notes: list[str]) -> tuple[list[str], str]:
        periods = {
            name: each.heading
            for name, each in rows.others.items()
            if each.type == Type.NUMBER and len(each.heading) <= MAX_VALUE
        }
        if rows.count and not periods:
            raise Refusal(f"No heading is a period, or a known value of {self.across}.", "across")
        left_out = [each.heading for name, each in rows.others.items() if name not in periods]
        notes += left_out_note([*left_out, *filter(rows.has, (self.across, *self.cube.decimals))])
        spread = f"unnest({literal([*periods.values()])}, ARRAY[{', '.join(periods)}]::numeric[])"
        values = [f"_heading AS {column(self.across)}", f"_value AS {column(self.figures[0])}"]
        return (
            values,
            f"import_rows, {spread} AS spread (_heading, _value) WHERE _value IS NOT NULL",
        )


def _held_across(cube: Shape, figure: str) -> str:
    if not figure and len(cube.decimals) > 1:
        remedy = f"Say with {option('key_figure')} which key figure the columns hold"
        raise Refusal(f"{remedy}: {some(list(cube.decimals))}.", "key_figure")
    if figure and figure not in cube.decimals:
        raise unknown("key figure", figure, cube.decimals, "key_figure")
    return figure or next(iter(cube.decimals))
