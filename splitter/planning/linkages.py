from collections.abc import Iterator

from console.kit import sql
from console.kit.files.cells import Type
from console.kit.files.table import BadRow
from console.kit.refusal import Refusal
from console.kit.sql import identifier
from splitter.imports.file_rows import FileRows
from splitter.links.linkage import Linkage, register
from splitter.planning.facts import loading
from splitter.planning.kinds import Facts
from splitter.planning.rules.notation import UNASSIGNED
from splitter.planning.rules.shapes import CUBE
from splitter.planning.storage import WHOLE_DIGITS, column, literal, table


@register
class PlanFacts(Linkage):
    name = "plan-facts"
    folded = ()
    blank = UNASSIGNED
    when_gone = "A fact whose rows are gone is deleted."
    kind: Facts

    @property
    def key(self) -> list[str]:
        """The cube and its characteristics. The rows of one key are summed."""
        return [field.name for field in self.kind.fields if field.type == Type.TEXT]

    def check(self) -> None:
        if not self.kind.is_one_cube:
            raise Refusal('A link fills one cube. Name it, as in set = { cube = "Sales" }.', "set")

    def bad_rows(self, rows: FileRows) -> Iterator[BadRow]:
        cube = self.kind.cubes[0].shape
        cell = ", ".join(f"coalesce({identifier(n)}, {literal(UNASSIGNED)})" for n in self.key)
        for name in filter(rows.has, cube.decimals):
            # Looked for first, since summing by cell takes much longer.
            limit, figure = 10**WHOLE_DIGITS, identifier(name)
            if not sql.execute(f"SELECT FROM import_rows HAVING sum(abs({figure})) >= {limit - 1}"):
                continue
            total = f"round(sum({figure}) OVER (PARTITION BY {cell}), {cube.decimals[name]})"
            too_large = f"""r.line IN (
                SELECT line FROM (SELECT line, {total} AS total FROM import_rows) AS totals
                WHERE abs(total) >= {limit}) AND r.{figure} IS NOT NULL"""
            yield from rows.where(too_large, name, f"takes its fact past {WHOLE_DIGITS} digits")

    def stored(self) -> str:
        cube = self.kind.cubes[0].shape
        values = [f"{column(name)} AS {identifier(name)}" for name in cube.characteristics]
        return f"""SELECT ctid AS link_pk, {literal(cube.name)} AS {CUBE}, {", ".join(values)}
                   FROM {table(cube)}"""

    def remove(self, pks: str) -> int:
        (cube,) = loading.guarded(self.kind.cubes)
        return loading.remove(cube, f"ctid = ANY(ARRAY({pks}))")
