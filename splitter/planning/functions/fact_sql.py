"""One cube as an aggregation level sees it: sums to read, and differences to write."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from console.kit import sql
from splitter.planning import changes
from splitter.planning.models import Value
from splitter.planning.rules.filters import Region, exactly
from splitter.planning.rules.notation import UNASSIGNED
from splitter.planning.rules.shapes import Level, Shape
from splitter.planning.storage import column, columns, literal, reading, table


def condition(cube: Shape, *regions: Region, prefix: str = "") -> str:
    """Ranges and exclusions are looked up in master data, so they have one meaning everywhere."""
    if not cube.reaches(*regions):
        return "false"
    tests = ["true"]
    for name, restriction in (pair for region in regions for pair in region.items()):
        if name in cube.characteristics:
            values = restriction.listed or restriction.among(Value.objects.of(name))
            tests.append(f"{prefix}{column(name)} = ANY({literal(values)})")
    return " AND ".join(tests)


def facts(
    cubes: Iterable[Shape], regions: Sequence[Region], names: Iterable[str], figures: Iterable[str]
) -> str:
    """Writes a query of these characteristics and key figures, with a row for each fact."""
    wanted = [(name, False) for name in names] + [(name, True) for name in figures]
    return " UNION ALL ".join(
        f"""SELECT {", ".join(f"{reading(cube, *each)} AS {column(each[0])}" for each in wanted)}
            FROM {table(cube)} WHERE {condition(cube, *regions)}"""
        for cube in cubes
    )


def same_cell(cube: Shape, one: str, other: str) -> str:
    return " AND ".join(
        f"{one}.{each} = {other}.{each}" for each in map(column, cube.characteristics)
    )


def sums(query: str, names: Sequence[str], figures: Iterable[str]) -> str:
    totals = [f"sum({column(name)}) AS {column(name)}" for name in figures]
    return f"""SELECT {", ".join([*map(column, names), *totals])} FROM ({query}) AS facts
               GROUP BY {columns(names) or "()"} HAVING count(*) > 0"""


class Sheet:
    """Each statement that writes facts also records what it changes, for the run's undo."""

    def __init__(self, cube: Shape, level: Level, run_id: int, counters: Counter[str]) -> None:
        self.run_id = run_id
        self.cube = cube
        self.table = table(cube)
        self.counters = counters
        self.names = [name for name in level.characteristics if name in cube.characteristics]
        self.left_out = [name for name in cube.characteristics if name not in self.names]

    def own(self, figures: Iterable[str]) -> list[str]:
        return [name for name in figures if name in self.cube.decimals]

    def clears_whole_facts(self, figures: Sequence[str]) -> bool:
        return not self.left_out and len(figures) == len(self.cube.decimals)

    def add(self, query: str, figures: Sequence[str], to_nothing: bool = False) -> None:
        """Adds a query's figures to the cube.

        The query has a row a cell, with columns named as the cube's.
        """
        listed = columns([*self.names, *figures])
        # A difference of zero is no reason for a fact on #.
        wanted = f"NOT ({_all_zero(figures)})" if self.left_out else "true"
        added = ", ".join(
            f"{each} = fact.{each} + excluded.{each}" for each in map(column, figures)
        )
        merge = f"ON CONFLICT ({columns(self.cube.characteristics)}) DO UPDATE SET {added}"
        # A subquery sees the table as it was before the statement.
        former = f"""(SELECT {self._figures} FROM {self.table}
                      WHERE {same_cell(self.cube, self.table, "saved")})"""
        self.counters["facts_written"] += sql.execute(
            f"""WITH saved AS (
                    INSERT INTO {self.table} AS fact ({listed})
                    SELECT {listed} FROM ({query}) AS added WHERE {wanted}
                    {"" if to_nothing else merge} RETURNING *, xmax <> 0 AS existed)
                {self._recording("saved", f"CASE WHEN existed THEN {former} END", self._figures)}"""
        )

    def assign(self, regions: Sequence[Region], expressions: Mapping[str, str]) -> None:
        """Sets each key figure to its expression, which is SQL over the values from before."""
        figures = self.own(expressions)
        new = [f"round({expressions[name]}, {self.cube.decimals[name]})" for name in figures]
        if self.left_out:
            stored = facts([self.cube], regions, self.names, self.cube.decimals)
            differences = [
                f"{value} - {column(name)} AS {column(name)}"
                for name, value in zip(figures, new, strict=True)
            ]
            selected = ", ".join([*map(column, self.names), *differences])
            before = sums(stored, self.names, self.cube.decimals)
            self.add(f"SELECT {selected} FROM ({before}) AS before", figures)
            self.prune(regions)
            return
        # CASE fixes the order: a formula must not fail on a fact outside the filter.
        within, values = condition(self.cube, *regions), f"ROW({', '.join(new)})"
        changing = f"{within} AND CASE WHEN {within} THEN ROW({columns(figures)}) <> {values} END"
        results = dict(zip(figures, new, strict=True))
        listed = ", ".join(
            results.get(name, column(name)) for name in changes.figures_of(self.cube)
        )
        after = f"ARRAY[{listed}]"
        self.counters["facts_written"] += sql.execute(
            f"""WITH recorded AS (
                    {self._recording(f"{self.table} WHERE {changing}", self._figures, after)})
                UPDATE {self.table} SET ({columns(figures)}) = {values} WHERE {changing}"""
        )

    def clear(self, regions: Sequence[Region], figures: Sequence[str]) -> None:
        if self.clears_whole_facts(figures):
            self._remove(condition(self.cube, *regions))
        elif figures:
            self.assign(regions, dict.fromkeys(figures, "0"))
            self.prune(regions)

    def prune(self, regions: Sequence[Region]) -> None:
        """Removes facts that nothing is left of, among those that the level can write."""
        writable = exactly({name: [UNASSIGNED] for name in self.left_out})
        within = condition(self.cube, *regions, writable)
        self._remove(f"{within} AND {_all_zero(self.cube.decimals)}")

    def _remove(self, where: str) -> None:
        self.counters["facts_removed"] += sql.execute(
            f"""WITH removed AS (DELETE FROM {self.table} WHERE {where} RETURNING *)
                {self._recording("removed", self._figures, "NULL")}"""
        )

    @property
    def _figures(self) -> str:
        return changes.array(changes.figures_of(self.cube))

    def _recording(self, source: str, before: str, after: str) -> str:
        return changes.recording(self.run_id, self.cube, source, before, after)


def _all_zero(figures: Iterable[str]) -> str:
    return " AND ".join(f"{column(name)} = 0" for name in figures)
