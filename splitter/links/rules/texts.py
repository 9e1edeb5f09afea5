"""SQL that spells a column's values as an import stores them, on any server and in any session."""

from psycopg.sql import Literal

from console.kit.files.cells import Type

MOMENT, LOCAL_MOMENT = "timestamp with time zone", "timestamp without time zone"
INTEGERS = ("smallint", "integer", "bigint")
FLOATS = ("real", "double precision")
TYPES = {
    **dict.fromkeys([*INTEGERS, *FLOATS, "numeric", "money"], Type.NUMBER),
    **dict.fromkeys(["date", MOMENT, LOCAL_MOMENT], Type.DATE),
    "boolean": Type.BOOLEAN,
}
# A moment outside the calendar keeps PostgreSQL's spelling, and so makes its row a bad one.
IN_UTC = """CASE WHEN {0} BETWEEN '0001-01-02Z' AND '9999-12-31 23:59:59.999999Z' THEN replace(
    to_char({0} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), '.000000', '')
    ELSE {0}::text END"""


def type_of(sql_type: str) -> Type:
    return TYPES.get(sql_type, Type.TEXT)


def as_text(value: str, sql_type: str, zone: str, trimmed: bool = False) -> str:
    """Gives NULL for an empty text and for NaN. A `trimmed` number has no trailing zeros."""
    if sql_type == LOCAL_MOMENT:
        return IN_UTC.format(f"({value} AT TIME ZONE {Literal(zone).as_string()})")
    if sql_type == MOMENT:
        return IN_UTC.format(value)
    if sql_type in INTEGERS:
        return f"{value}::text"
    if type_of(sql_type) == Type.NUMBER:
        # By way of its text, a float keeps all its digits.
        number = f"{value}::text::numeric" if sql_type in FLOATS else f"{value}::numeric"
        return f"nullif({f'trim_scale({number})' if trimmed else number}::text, 'NaN')"
    text = f"array_to_string({value}, '; ')" if sql_type.endswith("[]") else f"{value}::text"
    return f"""nullif({text} COLLATE "C", '')"""
