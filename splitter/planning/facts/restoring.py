"""Puts back the facts of one cube that are still as a run left them."""

from console.kit import sql
from splitter.engine.chunks import results
from splitter.engine.models import Run
from splitter.planning import changes
from splitter.planning.facts.loading import add_master_data
from splitter.planning.functions.fact_sql import same_cell
from splitter.planning.rules import notation
from splitter.planning.rules.shapes import Shape
from splitter.planning.storage import column, columns, reading, table

# Sets each fact that the run has changed beside what is there now, and decides what to do with it.
COMPARE = """
    CREATE TEMPORARY TABLE planning_undo AS
    SELECT *, CASE WHEN interrupted THEN 'changed_since'
                   WHEN present IS NOT DISTINCT FROM before THEN 'already_as_before'
                   WHEN present IS NOT DISTINCT FROM after THEN 'restored'
                   ELSE 'changed_since' END AS outcome
    FROM (SELECT change.*, CASE WHEN fact.ctid IS NOT NULL THEN {present} END AS present
          FROM ({changed}) AS change LEFT JOIN {facts} AS fact ON {same_cell}) AS compared
"""
RESTORED = "planning_undo WHERE outcome = 'restored'"


def restore(cube: Shape, former: Shape, undone_id: int, run: Run) -> dict[str, int]:
    """Returns the counters. `former` is the cube as the undone run knew it."""
    same = same_cell(cube, "change", "fact")
    sql.execute(
        COMPARE.format(
            changed=_changed(cube, former, undone_id),
            facts=table(cube),
            same_cell=same,
            present=changes.array(changes.figures_of(cube), "fact."),
        )
    )
    sql.execute("ANALYZE planning_undo")
    # A value may have left the master data with its last fact.
    add_master_data(cube, f"{RESTORED} AND after IS NULL")
    sql.execute(
        f"""DELETE FROM {table(cube)} AS fact USING planning_undo AS change
            WHERE outcome = 'restored' AND after IS NOT NULL AND {same}"""
    )
    cell = columns(cube.characteristics)
    figures = ", ".join(changes.figure(cube, name, "before") for name in cube.decimals)
    sql.execute(
        f"""INSERT INTO {table(cube)} ({cell}, {columns(cube.decimals)})
            SELECT {cell}, {figures} FROM {RESTORED} AND before IS NOT NULL"""
    )
    sql.execute(changes.recording(run.pk, cube, RESTORED, before="after", after="before"))
    for rows in sql.batches(f"SELECT {cell} FROM planning_undo WHERE outcome = 'changed_since'"):
        labels = [_label(cube, row) for row in rows]
        results.list_skipped(run, dict.fromkeys(labels, "Something else has changed it since."))
    counters = dict(sql.fetch("SELECT outcome, count(*) FROM planning_undo GROUP BY 1"))
    sql.execute("DROP TABLE planning_undo")
    return counters


def _changed(cube: Shape, former: Shape, run_id: int) -> str:
    """Writes a query of the run's changes, with `#` and zero for what the cube has gained since."""
    cell = [f"{reading(former, name)} AS {column(name)}" for name in cube.characteristics]
    states = []
    for state in ("before", "after"):
        figures = ", ".join(
            changes.figure(former, name, state) for name in changes.figures_of(cube)
        )
        states.append(f"CASE WHEN {state} IS NOT NULL THEN ARRAY[{figures}] END AS {state}")
    return f"""SELECT {", ".join(cell + states)}, interrupted
               FROM ({changes.net(run_id, former)}) AS net"""


def _label(cube: Shape, values: tuple[str, ...]) -> str:
    terms = [str(notation.Term(value)) for value in values]
    cell = notation.spell(dict(zip(cube.characteristics, terms, strict=True)), ", ")
    return f"{cube.name} ({cell})"
