"""Facts as people read them: listed, exported, and in a pivot table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any

from console.kit import sql
from console.kit.files.export import Export
from console.kit.refusal import Refusal
from splitter.planning.functions.fact_sql import facts
from splitter.planning.rules.filters import Region
from splitter.planning.rules.notation import in_order
from splitter.planning.rules.shapes import CUBE, Level, Shape
from splitter.planning.storage import column, columns, natural

MAX_COLUMNS = 100
MAX_CELLS = 100_000
TOTAL = "Total"


def export_facts(cubes: list[Shape], region: Region) -> Export:
    level = Level.whole(cubes, several=False)
    headings = [CUBE, *level.characteristics, *level.decimals]

    def rows() -> Iterator[list[Any]]:
        for cube in cubes:
            names = [*cube.characteristics, *cube.decimals]
            for row in chain.from_iterable(sql.batches(listing(cube, region))):
                fact = dict(zip(names, row, strict=True), cube=cube.name)
                yield [fact.get(heading) for heading in headings]

    return Export(headings, rows())


def listing(cube: Shape, region: Region, order: str = "") -> str:
    """Lists facts. `order` is a characteristic or key figure, after a minus for descending."""
    name, direction = order.removeprefix("-"), " DESC" if order.startswith("-") else ""
    keys = [column(name)] if name in cube.decimals else []
    keys += natural(name) if name in cube.characteristics else []
    ordering = ", ".join([*(key + direction for key in keys), columns(cube.characteristics)])
    return f"{facts([cube], [region], cube.characteristics, cube.decimals)} ORDER BY {ordering}"


@dataclass
class Pivot:
    """The last row is the total and, with a characteristic across, so is the last column."""

    down: Sequence[str]
    across: str
    figure: str
    headings: list[str]
    rows: list[tuple[Sequence[str], list[Decimal | None]]]

    def export(self) -> Export:
        blank = [TOTAL, *[""] * (len(self.down) - 1)]
        rows = ([*(values or blank), *cells] for values, cells in self.rows)
        return Export([*self.down, *self.headings], rows)


def pivot(level: Level, region: Region, down: list[str], across: str, figures: list[str]) -> Pivot:
    """Makes a pivot table. With a characteristic across, it shows the first key figure alone."""
    names = [*down, across] if across else down
    query = facts(level.cubes, [region], names, figures)
    totals = ", ".join(f"sum({column(name)})" for name in figures)
    groups = f"({columns(down)}), {column(across)}" if across else f"({columns(down)})"
    found = sql.fetch(
        f"""SELECT {columns(names)}, {totals} FROM ({query}) AS facts GROUP BY CUBE ({groups})
            HAVING count(*) > 0 ORDER BY {", ".join(key for name in down for key in natural(name))}
            LIMIT {MAX_CELLS + 1}"""
    )
    if len(found) > MAX_CELLS:
        raise Refusal(f"The table would have more than {MAX_CELLS:,} cells. Narrow the filter.")
    cells: dict[tuple[str, ...], dict[str | None, Decimal]] = {}
    for row in found:
        values, rest = tuple(filter(None, row[: len(down)])), row[len(down) :]
        cells.setdefault(values, {}).update(
            [rest[:2]] if across else zip(figures, rest, strict=True)
        )
    headings = in_order(filter(None, cells.get((), {}))) if across else figures
    if len(headings) > MAX_COLUMNS:
        raise Refusal(
            f"{across} has {len(headings):,} values here, and a table at most {MAX_COLUMNS} "
            "columns. Narrow the filter."
        )
    keys = [*headings, None] if across else [*headings]
    rows = [(values, [each.get(key) for key in keys]) for values, each in cells.items()]
    return Pivot(down, across, figures[0], [TOTAL if key is None else key for key in keys], [*rows])
