"""Judges kept values against a column whose type has changed since they were kept."""

from collections.abc import Sequence

from splitter.sources.connections import Connection
from splitter.sources.schema.catalog import Column, Relation
from splitter.sources.sql.key_type import values_in
from splitter.sources.tables.kept import Part
from splitter.sources.tables.query import Query
from splitter.sources.work import BadRow

NUMBERS = ("smallint", "integer", "bigint", "numeric", "real", "double precision")
# Texts that differ may still be one value, as 1.5 and 1.50 are, or a moment in two time zones.
MISFIT = """
    SELECT FROM (SELECT (unnest({rows})::text[])[{place}] OFFSET 0) AS saved (old),
                LATERAL (SELECT ({stored})::text) AS now (new)
    WHERE CASE WHEN new <> old THEN {differs} END LIMIT 1
"""


def require_fit(connection: Connection, table: Relation, part: Part, rows: Sequence[str]) -> None:
    """Raises unless the table would hold these packed rows as they were."""
    for place, (name, old_type) in enumerate(part.types.items(), start=1):
        column = table.columns[name]
        if column.declared == old_type or column.is_generated:
            continue
        query = Query()
        finding = MISFIT.format(
            rows=query.bind_texts(rows),
            place=place,
            stored=column.exact(f"old::{column.declared}"),
            differs=_differs(connection, column, old_type),
        )
        if query.execute(connection, finding).rowcount:
            raise BadRow(
                f"The column {name} of {table} cannot hold the old value exactly: it was "
                f"{old_type or 'of another type'}, and is now {column.declared}. "
                "Alter it, and retry."
            )


def as_held_now(connection: Connection, table: Relation, part: Part, rows: list[str]) -> list[str]:
    """Spells packed rows as a table would that held them while its columns were widened."""
    columns = [table.columns[name] for name in part.columns]
    values = values_in("texts", [each.type for each in columns])
    widened = list(map(_widened, columns, part.types.values(), values))
    if widened == values:
        return rows
    query = Query()
    saved = f"SELECT unnest({query.bind_texts(rows)})::text[] OFFSET 0"
    spelling = f"SELECT {table.packed(part.columns, widened)} FROM ({saved}) AS saved (texts)"
    return [row for (row,) in query.execute(connection, spelling)]


def _widened(column: Column, old_type: str | None, value: str) -> str:
    """Gives SQL for a value with the digits that its column's wider type has added."""
    if column.declared == old_type:
        return value
    element = column.type.removesuffix("[]")
    if element == "numeric":
        held = f"{value}::{column.declared}"
        return f"CASE WHEN {held} = {value} THEN {held}::{column.type} ELSE {value} END"
    if element == "double precision" and old_type == column.type.replace(element, "real"):
        return f"{value}::{old_type}::{column.type}"
    return value


def _differs(connection: Connection, column: Column, old_type: str | None) -> str:
    """Compares in the old type without its length, if that type still exists."""
    ((found,),) = connection.execute("SELECT format_type(to_regtype(%s), -1)", [old_type])
    type = found or column.type
    if (element := type.removesuffix("[]")) in NUMBERS:
        type = type.replace(element, "numeric")
        return f"new::{type} <> old::{type}"
    if element == "json" and column.type == type.replace("json", "jsonb"):
        # Only its spacing and the order of its keys are lost, as in the rows that had stayed.
        type = column.type
    return f"new::{type}::text <> old::{type}::text"
