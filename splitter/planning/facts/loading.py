"""Saves facts that come from outside a sequence: from a file, or from the console."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from django.db import transaction

from console.kit import sql
from console.kit.audit import log_action
from console.kit.refusal import Refusal, quote
from splitter.planning import storage
from splitter.planning.functions.fact_sql import condition, same_cell, sums
from splitter.planning.models import Characteristic, Cube, Lock
from splitter.planning.rules.filters import Region, exactly
from splitter.planning.rules.shapes import Shape
from splitter.planning.runs import master_lock
from splitter.planning.storage import WHOLE_DIGITS, column, columns, literal, table


@dataclass
class Loaded:
    cells: int
    created: int
    updated: int
    removed: int
    rounded: int


def guarded(cubes: Sequence[Cube]) -> list[Shape]:
    """Guards cubes. From here on, no master lock is taken on them, and they keep their shape."""
    storage.guard(cube.pk for cube in cubes)
    for cube in cubes:
        if [each.shape for each in Cube.objects.filter(pk=cube.pk)] != [cube.shape]:
            raise Refusal(f"The cube {cube} has just been redefined. Try again.")
    return [cube.shape for cube in cubes]


def load(cube: Shape, query: str, figures: Sequence[str], slice: Region | None = None) -> Loaded:
    """Loads facts.

    The query's rows for one cell are summed, and replace it. `slice` is cleared first.
    """
    names = cube.characteristics
    cells = sql.execute(f"CREATE TEMPORARY TABLE planning_cells AS {sums(query, names, figures)}")
    rounded = _count_rounded(cube, figures)
    add_master_data(cube, "planning_cells")
    _require_cells_free(cube)
    removed = 0
    if slice is not None:
        master_lock.require_free(cube, slice)
        same = same_cell(cube, "cell", "fact")
        removed = sql.execute(
            f"""DELETE FROM {table(cube)} AS fact WHERE {condition(cube, slice)}
                AND NOT EXISTS (SELECT FROM planning_cells AS cell WHERE {same})"""
        )
    created, updated = _upsert(cube, figures, slice)
    sql.execute("DROP TABLE planning_cells")
    return Loaded(cells, created, updated, removed, rounded)


def remove(cube: Shape, which: str) -> int:
    """Deletes the facts that meet an SQL condition, unless a running sequence holds any."""
    facts = f"{table(cube)} WHERE {which}"
    sql.execute(f"CREATE TEMPORARY TABLE planning_cells AS SELECT * FROM {facts}")
    _require_cells_free(cube)
    sql.execute("DROP TABLE planning_cells")
    return sql.execute(f"DELETE FROM {facts}")


def add_master_data(cube: Shape, cells: str) -> None:
    """Adds the values that a table of the cube's cells has."""
    for name in sorted(cube.characteristics):
        found = sql.fetch(f"SELECT DISTINCT {column(name)} FROM {cells}")
        Characteristic.find(name).add(value for (value,) in found)


def stored_fact(cube: Shape, cell: Mapping[str, str]) -> dict[str, Decimal]:
    found = sql.fetch(
        f"SELECT {columns(cube.decimals)} FROM {table(cube)} WHERE {condition(cube, _only(cell))}"
    )
    return dict(zip(cube.decimals, found[0], strict=True)) if found else {}


@transaction.atomic
def edit_fact(cube: Cube, cell: Mapping[str, str], figures: Mapping[str, Decimal]) -> None:
    """Saves one fact or, without figures, deletes it."""
    (shape,) = guarded([cube])
    if not shape.real_time:
        raise Refusal(f"The cube {cube} is read-only, so only imports change its facts.")
    before = stored_fact(shape, cell)
    if figures:
        values = [f"{literal(value)} AS {column(name)}" for name, value in cell.items()]
        values += [f"{value:f} AS {column(name)}" for name, value in figures.items()]
        load(shape, f"SELECT {', '.join(values)}", list(figures))
    else:
        master_lock.require_free(shape, _only(cell))
        sql.execute(f"DELETE FROM {table(shape)} WHERE {condition(shape, _only(cell))}")
    spelt = [
        ", ".join(f"{n}: {v}" for n, v in each.items()) or None for each in (cell, before, figures)
    ]
    log_action(cube, "Edit a fact", cell=(None, spelt[0]), figures=(spelt[1], spelt[2]))


def _only(cell: Mapping[str, str]) -> Region:
    return exactly({name: [value] for name, value in cell.items()})


def _count_rounded(cube: Shape, figures: Sequence[str]) -> int:
    count = 0
    for name in figures:
        rounded = f"round({column(name)}, {cube.decimals[name]})"
        ((changed, largest),) = sql.fetch(
            f"""SELECT count(*) FILTER (WHERE {rounded} <> {column(name)}), max(abs({rounded}))
                FROM planning_cells"""
        )
        if largest and largest >= 10**WHOLE_DIGITS:
            raise Refusal(
                f"{quote(name)} reaches {largest:f}, past the limit of {WHOLE_DIGITS} digits."
            )
        count += changed
    return count


def _require_cells_free(cube: Shape) -> None:
    for lock in Lock.objects.on(cube.id):
        for claim in (claim for claim in lock.claims if claim.cube.id == cube.id):
            held = {name: claim.region[name] for name in claim.region.keys() & cube.lock_relevant}
            if sql.fetch(f"SELECT 1 FROM planning_cells WHERE {condition(cube, held)} LIMIT 1"):
                raise master_lock.locked(cube, lock)


def _upsert(cube: Shape, figures: Sequence[str], slice: Region | None) -> tuple[int, int]:
    given = columns([*cube.characteristics, *figures])
    stored = f"planning_cells JOIN {table(cube)} USING ({columns(cube.characteristics)})"
    if not sql.fetch(f"SELECT count(*) FROM {stored}")[0][0]:
        # Being ready for a conflict takes as long as the insert itself.
        insert = f"INSERT INTO {table(cube)} ({given}) SELECT {given} FROM planning_cells"
        return sql.execute(insert), 0
    cleared = "false" if slice is None else condition(cube, slice, prefix="fact.")
    new = ", ".join(
        f"excluded.{column(name)}"
        if name in figures
        else f"CASE WHEN {cleared} THEN 0 ELSE fact.{column(name)} END"
        for name in cube.decimals
    )
    old = ", ".join(f"fact.{column(name)}" for name in cube.decimals)
    ((created, updated),) = sql.fetch(
        f"""WITH saved AS (
                INSERT INTO {table(cube)} AS fact ({given}) SELECT {given} FROM planning_cells
                ON CONFLICT ({columns(cube.characteristics)})
                DO UPDATE SET ({columns(cube.decimals)}) = ROW({new}) WHERE ROW({old}) <> ROW({new})
                RETURNING xmax = 0 AS created)
            SELECT count(*) FILTER (WHERE created), count(*) FILTER (WHERE NOT created)
            FROM saved"""
    )
    return created, updated
