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
NET = """
    SELECT * FROM (
        SELECT cell, min(before) FILTER (WHERE is_first) AS before,
               min(after) FILTER (WHERE is_last) AS after,
               bool_or(NOT is_first AND before IS DISTINCT FROM previous) AS interrupted
        FROM (SELECT cell, before, after, lag(after) OVER writes AS previous,
                     lag(number) OVER writes IS NULL AS is_first,
                     lead(number) OVER writes IS NULL AS is_last
              FROM planning_change WHERE run_id = {run} AND cube_id = {cube}
              WINDOW writes AS (PARTITION BY cell ORDER BY number)) AS in_order
        GROUP BY cell) AS cells
    WHERE interrupted OR before IS DISTINCT FROM after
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
