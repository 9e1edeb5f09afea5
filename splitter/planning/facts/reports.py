"""Facts as people read them: listed, exported, and in a pivot table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any

from console.kit import sql
from console.kit.files.export import Export
from console.kit.refusal import Refusal
from splitter.planning import changes
from splitter.planning.functions.fact_sql import condition, facts, sums
from splitter.planning.models import Value
from splitter.planning.rules.filters import Region
from splitter.planning.rules.notation import in_order
from splitter.planning.rules.shapes import CUBE, Level, Shape
from splitter.planning.storage import column, columns, literal, natural, reading

MAX_COLUMNS = 100
MAX_CELLS = 100_000
TOTAL = "Total"
SIDES = ["before", "after", "change"]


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
    query = f"({facts([cube], [region], cube.characteristics, cube.decimals)}) AS facts"
    first = [column(name) + direction] if name in cube.decimals else []
    if name in cube.characteristics:
        # Each value finds its place once, and not once for each of its facts.
        values = literal(in_order(Value.objects.of(name)))
        query += f""" LEFT JOIN unnest({values}) WITH ORDINALITY AS sorted (value, place)
                      ON value = {column(name)}"""
        first = [f"place{direction}"]
    ordering = ", ".join([*first, columns(cube.characteristics)])
    return f"SELECT facts.* FROM {query} ORDER BY {ordering}"


@dataclass
class Pivot:
    """The last row is the total and, with a characteristic across, so are the last columns."""

    down: Sequence[str]
    across: str
    figure: str
    headings: list[str]
    rows: list[tuple[Sequence[str], list[Decimal | None]]]

    def export(self) -> Export:
        blank = [TOTAL, *[""] * (len(self.down) - 1)]
        rows = ([*(values or blank), *cells] for values, cells in self.rows)
        return Export([*self.down, *self.headings], rows)


def pivot(
    level: Level,
    region: Region,
    down: list[str],
    across: str,
    figures: list[str],
    run_id: int | None = None,
) -> Pivot:
    """Makes a pivot table. With a characteristic across, it shows the first key figure alone.

    Given a run, it shows only the facts that the run has changed, before and after.
    """
    names, figures = ([*down, across], figures[:1]) if across else (down, figures)
    sides = SIDES if run_id else [""]
    measures = [_beside(name, side) for name in figures for side in sides]
    if run_id:
        query = _changed(run_id, level, region, names, figures)
    else:
        query = facts(level.cubes, [region], names, figures)
    # Summed once beforehand, because PostgreSQL does not make subtotals in parallel.
    cells = _sums(sums(query, names, measures), down, across, measures)
    values = in_order(filter(None, cells.get((), {})))
    if len(values) > MAX_COLUMNS:
        raise Refusal(
            f"{across} has {len(values):,} values here, and a table at most {MAX_COLUMNS} "
            "columns. Narrow the filter."
        )
    headings = [_beside(value, side) for value in [*values, TOTAL] for side in sides]
    nothing = [None] * len(measures)
    rows = [
        (row, [amount for value in [*values, None] for amount in own.get(value, nothing)])
        for row, own in cells.items()
    ]
    return Pivot(down, across, figures[0], headings if across else measures, [*rows])


def _sums(
    query: str, down: list[str], across: str, measures: list[str]
) -> dict[tuple[str, ...], dict[str | None, Sequence[Decimal]]]:
    """Sums by row, and then by column. The total's row is empty, and its column is None."""
    totals = ", ".join(f"sum({column(name)})" for name in measures)
    groups = f"({columns(down)}), {column(across)}" if across else f"({columns(down)})"
    found = sql.fetch(
        f"""SELECT {columns(down)}, {column(across) if across else "NULL"}, {totals}
            FROM ({query}) AS facts GROUP BY CUBE ({groups}) HAVING count(*) > 0
            ORDER BY {", ".join(key for name in down for key in natural(name))}
            LIMIT {MAX_CELLS + 1}"""
    )
    if len(found) > MAX_CELLS:
        raise Refusal(f"The table would have more than {MAX_CELLS:,} cells. Narrow the filter.")
    cells: dict[tuple[str, ...], dict[str | None, Sequence[Decimal]]] = {}
    for row in found:
        value, *amounts = row[len(down) :]
        cells.setdefault(tuple(filter(None, row[: len(down)])), {})[value] = amounts
    return cells


def _changed(
    run_id: int, level: Level, region: Region, names: list[str], figures: list[str]
) -> str:
    """Writes a query with a row for each changed fact, and each key figure's three `SIDES`."""
    queries = []
    for cube in level.cubes:
        selected = [f"{reading(cube, name)} AS {column(name)}" for name in names]
        for name in figures:
            before, after = (changes.figure(cube, name, state) for state in ("before", "after"))
            amounts = zip(SIDES, [before, after, f"{after} - {before}"], strict=True)
            selected += [f"{amount} AS {column(_beside(name, side))}" for side, amount in amounts]
        queries.append(
            f"""SELECT {", ".join(selected)} FROM ({changes.net(run_id, cube)}) AS changed
                WHERE {condition(cube, region)}"""
        )
    return " UNION ALL ".join(queries)


def _beside(heading: str, side: str) -> str:
    return f"{heading} ({side})" if side else heading
