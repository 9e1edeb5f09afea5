"""Each cube's facts are a table of its own, with a column for each characteristic and key figure.

No name that a user chose reaches SQL: columns are named by a hash, and values are quoted here.
"""

from collections.abc import Iterable
from hashlib import sha256

from psycopg.sql import Literal

from console.kit import sql
from splitter.planning.rules.notation import NUMBER, UNASSIGNED
from splitter.planning.rules.shapes import Shape

WHOLE_DIGITS = 20
TELL_LINKS = """CREATE TRIGGER links_note_change AFTER INSERT OR UPDATE OR DELETE ON {}
                EXECUTE FUNCTION links_note_change('plan-facts')"""


def table(cube: Shape) -> str:
    return f"planning_facts_{cube.id}"


def column(name: str) -> str:
    return f"c_{sha256(name.encode()).hexdigest()[:16]}"


def columns(names: Iterable[str]) -> str:
    return ", ".join(map(column, names))


def literal(value: str | list[str]) -> str:
    return Literal(value).as_string() + ("::text" if isinstance(value, str) else "::text[]")


def reading(cube: Shape, name: str, figure: bool = False) -> str:
    """Writes SQL for a characteristic or key figure, also one that the cube lacks."""
    if name in cube.characteristics or name in cube.decimals:
        return column(name)
    return "0::numeric" if figure else f'{literal(cube.constant(name))} COLLATE "C"'


def natural(name: str) -> list[str]:
    """Writes SQL that sorts as `notation.in_order` does."""
    is_number = f"{column(name)} ~ {literal(f'^{NUMBER.pattern}$')}"
    return [f"CASE WHEN {is_number} THEN {column(name)}::numeric END", column(name)]


def reshape(cube: Shape, before: Shape | None) -> None:
    """Creates or alters a cube's table.

    Facts get `#` for a new characteristic, and zero for a new key figure.
    """
    if before is None:
        drop(cube)  # One may be left from before a restore.
        sql.execute(f"CREATE TABLE {table(cube)} (); {TELL_LINKS.format(table(cube))}")
    old, new = _types(before) if before else {}, _types(cube)
    changes = [f"DROP {column(name)}" for name in old.keys() - new.keys()]
    for name, kind in new.items():
        default = "0" if name in cube.decimals else literal(UNASSIGNED)
        if name not in old:
            changes.append(f"ADD {column(name)} {kind} NOT NULL DEFAULT {default}")
        elif old[name] != kind:
            changes.append(f"ALTER {column(name)} TYPE {kind}")
    if before is None or before.characteristics != cube.characteristics:
        key = f"{table(cube)}_cell"
        changes.insert(0, f"DROP CONSTRAINT IF EXISTS {key}")
        changes.append(f"ADD CONSTRAINT {key} PRIMARY KEY ({columns(cube.characteristics)})")
    if changes:
        sql.execute(f"ALTER TABLE {table(cube)} {', '.join(changes)}")


def drop(cube: Shape) -> None:
    sql.execute(f"DROP TABLE IF EXISTS {table(cube)}")


def count(cube: Shape, condition: str = "true") -> int:
    return sql.fetch(f"SELECT count(*) FROM {table(cube)} WHERE {condition}")[0][0]


def has_facts(cube: Shape, condition: str = "true") -> bool:
    return bool(sql.fetch(f"SELECT 1 FROM {table(cube)} WHERE {condition} LIMIT 1"))


def present(cubes: Iterable[Shape], name: str) -> set[str]:
    """Finds the values of a characteristic that these cubes' facts have."""
    found = (
        sql.fetch(f"SELECT DISTINCT {reading(each, name)} FROM {table(each)}") for each in cubes
    )
    return {value for rows in found for (value,) in rows}


def guard(cube_ids: Iterable[int]) -> None:
    """Locks cubes until the transaction ends.

    Whoever takes a master lock, or writes without one, calls it.
    """
    for each in sorted(set(cube_ids)):
        sql.lock(f"planning cube {each}")


def _types(cube: Shape) -> dict[str, str]:
    return dict.fromkeys(cube.characteristics, 'text COLLATE "C"') | {
        name: f"numeric({WHOLE_DIGITS + places}, {places})"
        for name, places in cube.decimals.items()
    }
