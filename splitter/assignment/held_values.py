"""The values that the records of an object type hold in one field, and people in a skill."""

import re
from collections.abc import Callable
from functools import partial

from console.kit import sql
from splitter.assignment import store
from splitter.assignment.models.people import skills_of_everyone
from splitter.assignment.rules.scoring import skill_values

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
    return _parts(text, partial(_is_any_held, object_type, field))


def skill_parts(skill: str, text: str) -> list[str]:
    """Does the same as `parts`, by what people have of a skill."""

    def is_any_held(texts: list[str]) -> bool:
        held = {each.casefold() for own in skills_of_everyone(skill) for each in skill_values(own)}
        return any(each.casefold() in held for each in texts)

    return _parts(text, is_any_held)


def _parts(text: str, is_any_held: Callable[[list[str]], bool]) -> list[str]:
    pieces = [each.strip() for each in SEPARATORS.split(text) if each.strip()]
    if pieces == [text] or is_any_held([text]):
        return []
    return pieces if is_any_held(pieces) else []


def _is_any_held(object_type: int, field: str, texts: list[str]) -> bool:
    found = sql.fetch(
        f"""SELECT 1 FROM records_record WHERE object_type_id = %s
            AND lower({store.column(field)}) IN (SELECT lower(unnest(%s::text[]))) LIMIT 1""",
        [object_type, texts],
    )
    return bool(found)
