from console.kit.files.cells import Type
from console.kit.refusal import Refusal
from console.kit.sql import identifier
from splitter.links.linkage import Linkage, register
from splitter.planning.facts import loading
from splitter.planning.kinds import Facts
from splitter.planning.rules.notation import UNASSIGNED
from splitter.planning.rules.shapes import CUBE
from splitter.planning.storage import column, literal, table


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

    def stored(self) -> str:
        cube = self.kind.cubes[0].shape
        values = [f"{column(name)} AS {identifier(name)}" for name in cube.characteristics]
        return f"""SELECT ctid AS link_pk, {literal(cube.name)} AS {CUBE}, {", ".join(values)}
                   FROM {table(cube)}"""

    def remove(self, pks: str) -> int:
        (cube,) = loading.guarded(self.kind.cubes)
        return loading.remove(cube, f"ctid = ANY(ARRAY({pks}))")
