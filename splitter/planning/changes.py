"""What runs have done to facts, which undo and the pivot table read.

The table `planning_change` has a row for each time that a run wrote a fact: its cell, and its key
figures before and after. NULL stands for no fact. The cell is in the order of the cube as the
run froze it, and the key figures are in the order of their names. `number` orders the writes.
"""

from collections.abc import Iterable

from console.kit import sql
from splitter.planning.rules.shapes import Shape
from splitter.planning.storage import column

# The net change of each cell, from its first "before" to its last "after". It is interrupted if
# a write did not find what the one before had left, because someone else changed the fact between.
# Sorting by the hash first spares nearly all comparisons of two arrays, which are slow.
NET = """
    SELECT * FROM (
        SELECT cell, first_value(before) OVER so_far AS before, after, is_last,
               bool_or(has_other_start) OVER so_far AS interrupted
        FROM (SELECT hash, cell, number, before, after,
                     lead(number) OVER writes IS NULL AS is_last,
                     before IS DISTINCT FROM lag(after, 1, before) OVER writes AS has_other_start
              FROM (SELECT hash_array_extended(cell, 0) AS hash, * FROM planning_change
                    WHERE run_id = {run} AND cube_id = {cube}) AS hashed
              WINDOW writes AS (PARTITION BY hash, cell ORDER BY number)) AS in_order
        WINDOW so_far AS (PARTITION BY hash, cell ORDER BY number ROWS UNBOUNDED PRECEDING)
    ) AS writes WHERE is_last AND (interrupted OR before IS DISTINCT FROM after)
"""


def array(names: Iterable[str], prefix: str = "") -> str:
    return f"ARRAY[{', '.join(prefix + column(name) for name in names)}]"


def figures_of(cube: Shape) -> list[str]:
    """Gives the key figures in the order of the arrays. Stored settings lose the cube's own."""
    return sorted(cube.decimals)


def recording(run_id: int, cube: Shape, source: str, before: str, after: str) -> str:
    """Writes a statement that records a change for each row of `source`, which has its cell."""
    return f"""INSERT INTO planning_change (run_id, cube_id, cell, before, after)
               SELECT {run_id}, {cube.id}, {array(cube.characteristics)}, {before}, {after}
               FROM {source}"""


def net(run_id: int, cube: Shape) -> str:
    """Writes a query of the facts that a run has changed.

    Its columns are the characteristics, `before`, `after` and `interrupted`.
    """
    cell = [f"cell[{n}] AS {column(name)}" for n, name in enumerate(cube.characteristics, start=1)]
    return f"""SELECT {", ".join(cell)}, before, after, interrupted
               FROM ({NET.format(run=run_id, cube=cube.id)}) AS net"""


def figure(cube: Shape, name: str, state: str) -> str:
    """Writes SQL for a key figure of `before` or `after`. Without the fact, it is zero."""
    if name not in cube.decimals:
        return "0::numeric"
    place = figures_of(cube).index(name) + 1
    return f"coalesce({state}[{place}], round(0, {cube.decimals[name]}))"


def exist(run_id: int, cube: Shape) -> bool:
    found = "SELECT 1 FROM planning_change WHERE run_id = %s AND cube_id = %s LIMIT 1"
    return bool(sql.fetch(found, [run_id, cube.id]))


def purge(run_id: int) -> None:
    sql.execute("DELETE FROM planning_change WHERE run_id = %s", [run_id])
