"""Spares each chunk a long list of keys that the selection has already answered.

With `id = ANY(:wanted) AND …`, every selected key is in the list, and so is the key of each row
that a chunk finds. Asking again would have the source read and hash the whole list for each chunk.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from splitter.sources.sql import outline
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.outline import Parts
from splitter.sources.sql.text import Bound, Sql

# Not citext, for one: Bob and bob are the same key, and a list of texts tells them apart.
EXACT_TYPES = ("smallint", "integer", "bigint", "uuid", "text", "character varying")


def from_condition(condition: Sql, key: str, key_type: KeyType, values: Mapping[str, Any]) -> Sql:
    """Takes such lists out of a condition on one table, whose key is the column `key`."""
    return _without_lists(condition, outline.outline(condition), key, key_type, values)


def from_selection(selection: Sql, key_type: KeyType, values: Mapping[str, Any]) -> Sql:
    """Takes such lists out of `SELECT column FROM table WHERE …`."""
    parts = outline.outline(selection)
    key, rest = outline.table_at(outline.until(parts[1:], ("FROM",)))
    if not key or rest:
        return selection
    condition = next(outline.clauses(parts, "WHERE"), [])
    return _without_lists(selection, condition, key.name, key_type, values)


def _without_lists(
    sql: Sql, condition: Parts, key: str, key_type: KeyType, values: Mapping[str, Any]
) -> Sql:
    if str(key_type) not in EXACT_TYPES:
        return sql
    tokens = list(sql.tokens)
    # From the last to the first, so that the places of the earlier ones stay right.
    for test in reversed(list(_required_tests(condition))):
        if _is_list_of_keys(test, key, values):
            tokens[test[0].start : test[-1].end] = Sql.read(" true ").tokens
    return Sql(tokens)


def _required_tests(condition: Parts) -> Iterator[Parts]:
    """Yields the parts of a condition that are true whenever all of it is."""
    if len(outline.split(condition, "OR")) > 1:
        return
    for test in outline.split(condition, "AND"):
        if len(test) == 1 and test[0].inner and not test[0].is_query:
            yield from _required_tests(test[0].inner)
        else:
            yield test


def _is_list_of_keys(test: Parts, key: str, values: Mapping[str, Any]) -> bool:
    column, rest = outline.table_at(test)
    if not column or column.name != key:
        return False
    if [part.word or part.text for part in rest] != ["=", "ANY", "("]:
        return False
    name = " ".join(part.text for part in rest[-1].inner or [])
    value = values.get(name[1:]) if name.startswith(":") else None
    return isinstance(value, Bound) and value.is_long_list
