"""The values that the records of an object type hold in one field."""

import re

from console.kit import sql
from splitter.assignment import store

SEPARATORS = re.compile(r"[,;|]")


def commonest(object_type: int, field: str, containing: str, most: int) -> list[tuple[str, int]]:
    """Lists values, each with the number of records that hold it."""
    value = store.column(field)
    return sql.fetch(
        f"""SELECT {value}, count(*) FROM records_record
            WHERE object_type_id = %s AND {value} <> '' AND strpos(lower({value}), lower(%s)) > 0
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT %s""",
        [object_type, containing, most],
    )


def parts(object_type: int, field: str, text: str) -> list[str]:
    """Splits a text that was meant as several values, such as “Sweden, Norway”.

    It is so if no record holds it whole, and one holds a part of it. Otherwise, as with “Korea,
    Republic of”, the list is empty.
    """
    pieces = [each.strip() for each in SEPARATORS.split(text) if each.strip()]
    if pieces == [text] or _is_any_held(object_type, field, [text]):
        return []
    return pieces if _is_any_held(object_type, field, pieces) else []


def _is_any_held(object_type: int, field: str, texts: list[str]) -> bool:
    found = sql.fetch(
        f"""SELECT 1 FROM records_record WHERE object_type_id = %s
            AND lower({store.column(field)}) IN (SELECT lower(unnest(%s::text[]))) LIMIT 1""",
        [object_type, texts],
    )
    return bool(found)
