"""A selection as it is asked a second time, for a chunk's keys, and whether it can be."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise

from console.kit.refusal import Refusal
from splitter.statement import outline
from splitter.statement.changes import Change
from splitter.statement.outline import LAST_CLAUSES, SET_OPERATIONS, Part, Parts, Table
from splitter.statement.text import Sql

RANDOM = re.compile(
    r"random(_normal)?|gen_random_\w+|uuid_generate_v[14]\w*|uuidv[47]|array_(sample|shuffle)"
)
AGGREGATE = re.compile(
    r"avg|count|sum|min|max|mode|every|corr|variance|any_value|\w+_agg\w*"
    r"|(bit|bool)_(and|or|xor)|(stddev|var_|covar_|regr_|percentile_)\w*"
)
CONDITIONS = ("WHERE", "JOIN", "HAVING", "EXCEPT", "INTERSECT", "CASE")
# What may stand before parentheses without hiding a condition, as a user's function could.
TRANSPARENT = (
    *("generate_series", "unnest", "cast", "array", "values", "select", "distinct", "from"),
    *("as", "union", "all"),
)

ViewFinder = Callable[[Table], Sql | None]


class Question:
    """`view_of` gives the query of a view. Without it, every name is taken for a table."""

    def __init__(
        self, selection: Sql, changes: list[Change], view_of: ViewFinder = lambda _: None
    ) -> None:
        self.changes, self.view_of = changes, view_of
        dropped = list(_outermost_limits(outline.outline(selection)))
        self.has_offset = any(part.word == "OFFSET" for part in dropped)
        left_out = {place for part in dropped for place in range(part.start, part.end)}
        tokens = [each for place, each in enumerate(selection.tokens) if place not in left_out]
        self.sql = Sql(tokens)
        """Without the outermost ORDER BY, LIMIT and sampling, which chose the keys once."""
        self.parts = outline.outline(self.sql)
        while len(self.parts) == 1 and self.parts[0].inner:
            self.parts = self.parts[0].inner
        self.definitions = outline.named_queries(self.parts)
        self.views: dict[Table, Parts | None] = {}

    @cached_property
    def tables(self) -> list[Table]:
        """All that it reads, also through views."""
        return list(self._tables_in(self.parts, set()))

    @property
    def has_condition(self) -> bool:
        queries = [self.parts, *outline.subqueries(self.parts)]
        return (
            any(part.word in CONDITIONS for part in outline.everything(self.parts))
            or any(name not in TRANSPARENT for query in queries for name in outline.calls(query))
            or any(self._view(table) for table in self.tables)
        )

    def require_askable(self) -> None:
        if obstacle := next(self._obstacles(), ""):
            raise Refusal(
                "Each chunk asks the selection again, to leave alone the rows that have stopped "
                f"matching. This one cannot be asked again by key, because {obstacle}. Rewrite it, "
                "or turn recheck off to change the selected rows whatever has happened to them.",
                "select",
            )

    def _obstacles(self) -> Iterator[str]:
        if self.has_offset:
            yield "OFFSET depends on the other rows"
        changed = self._changed()
        for branch in _branches(self.parts):
            if _has_distinct_on(branch):
                yield "DISTINCT ON depends on the other rows"
            # Its HAVING is about the rows of one key. An aggregate in the key itself is not.
            key = outline.until(branch, ("FROM",))
            yield from self._obstacles_in(branch, changed, key)
        views = [view for table in self.tables if (view := self._view(table))]
        inner = [query for each in (self.parts, *views) for query in outline.subqueries(each)]
        for query in (*views, *inner):
            yield from self._obstacles_in(query, changed, query)

    def _obstacles_in(self, query: Parts, changed: set[str], ungrouped: Parts) -> Iterator[str]:
        words = {part.word for level in outline.own_levels(query) for part in level}
        for name in filter(RANDOM.fullmatch, outline.calls(query)):
            yield f"{name}() gives another answer each time"
        if "TABLESAMPLE" in words:
            yield "the TABLESAMPLE of a subquery gives another answer each time"
        features = [f"{name}()" for name in filter(AGGREGATE.fullmatch, outline.calls(ungrouped))]
        if "OVER" in words:
            features.insert(0, "a window")
        if _has_distinct_on(query):
            features.append("DISTINCT ON")
        features += [f"an inner {word}" for word in ("OFFSET", "LIMIT", "FETCH") if word in words]
        for table in self._tables_in(query, set()) if features else []:
            if table.name in changed:
                yield f"{features[0]} depends on other rows of {table.name}, which the job changes"

    def _changed(self) -> set[str]:
        """Where the statement does not say, it is taken to change the table that is named first."""
        tables = [change.table for change in self.changes]
        if not tables:
            firsts = (self._first_table(branch, set()) for branch in _branches(self.parts))
            tables = [table for table in firsts if table]
        behind_views = [self._first_table(self._view(table) or [], set()) for table in tables]
        return {table.name for table in (*tables, *behind_views) if table}

    def _first_table(self, query: Parts, seen: set[Table]) -> Table | None:
        item = next(outline.from_items(query), None)
        if isinstance(item, list):
            return self._first_table(item, seen)
        if item and item not in seen and (definition := self._definition(item)):
            return self._first_table(definition, seen | {item})
        return item

    def _tables_in(self, parts: Parts, seen: set[Table]) -> Iterator[Table]:
        for query in (parts, *outline.subqueries(parts)):
            for item in outline.from_items(query):
                if isinstance(item, Table) and item not in seen:
                    seen.add(item)
                    yield item
                    yield from self._tables_in(self._definition(item) or [], seen)

    def _definition(self, table: Table) -> Parts | None:
        return self.definitions.get(table.name) or self._view(table)

    def _view(self, table: Table) -> Parts | None:
        if table not in self.views:
            view = self.view_of(table)
            self.views[table] = outline.outline(view) if view else None
        return self.views[table]


def _outermost_limits(parts: Parts) -> Iterator[Part]:
    kept = outline.until(parts, LAST_CLAUSES)
    yield from parts[len(kept) :]
    if len(kept) == 1 and kept[0].inner:
        yield from _outermost_limits(kept[0].inner)
    for place, part in enumerate(kept):
        if part.word == "TABLESAMPLE":
            # The keyword, the method and its arguments, and perhaps REPEATABLE and its seed.
            repeatable = [each.word for each in kept[place + 3 : place + 4]] == ["REPEATABLE"]
            yield from kept[place : place + (5 if repeatable else 3)]


def _branches(parts: Parts) -> list[Parts]:
    """The queries that give the keys: one, or each side of a UNION and its like."""
    return outline.split(parts, *SET_OPERATIONS)


def _has_distinct_on(query: Parts) -> bool:
    return any((one.word, other.word) == ("DISTINCT", "ON") for one, other in pairwise(query))
