"""A selection as it is asked a second time, for a chunk's keys."""

from collections.abc import Callable, Iterator
from functools import cached_property

from splitter.sources.sql import outline
from splitter.sources.sql.changes import Change
from splitter.sources.sql.outline import LAST_CLAUSES, SET_OPERATIONS, Part, Parts, Table
from splitter.sources.sql.text import Sql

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
        self.key = outline.columns(self.parts)[0]
        self.definitions = outline.named_queries(self.parts)
        self.views: dict[Table, Parts | None] = {}

    @cached_property
    def tables(self) -> list[Table]:
        """All that it reads, also through views."""
        return list(self.tables_in(self.parts, set()))

    @property
    def has_condition(self) -> bool:
        return (
            any(part.word in CONDITIONS for part in outline.everything(self.parts))
            or not self.functions.issubset(TRANSPARENT)
            or any(self.view(table) for table in self.tables)
        )

    @property
    def is_about_one_row(self) -> bool:
        """Whether it reads `SELECT column FROM table WHERE …`, with no other query in it."""
        words = {part.word for part in self.parts}
        sources = list(outline.clauses(self.parts, "FROM"))
        return (
            self.parts[0].word == "SELECT"
            and bool(self.key)
            and words.isdisjoint(("DISTINCT", "JOIN", "GROUP", "HAVING", *SET_OPERATIONS))
            and [len(outline.listed(each)) for each in sources] == [1]
            and not any(part.inner is not None for part in sources[0])
            and not any(outline.subqueries(self.parts))
            and not any(map(self.view, self.tables))
        )

    @property
    def functions(self) -> set[str]:
        """The names that it calls, also in views."""
        roots = [self.parts, *filter(None, map(self.view, self.tables))]
        queries = [query for root in roots for query in (root, *outline.subqueries(root))]
        return {name for query in queries for name in outline.calls(query)}

    def tables_in(self, parts: Parts, seen: set[Table]) -> Iterator[Table]:
        for query in (parts, *outline.subqueries(parts)):
            for item in outline.from_items(query):
                if isinstance(item, Table) and item not in seen:
                    seen.add(item)
                    yield item
                    yield from self.tables_in(self.definition(item) or [], seen)

    def definition(self, table: Table) -> Parts | None:
        return self.definitions.get(table.name) or self.view(table)

    def view(self, table: Table) -> Parts | None:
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
