"""A selection as it is asked a second time, for a chunk's keys, and whether it can be."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import chain, pairwise

from console.kit.refusal import Refusal
from splitter.sources.sql import outline
from splitter.sources.sql.changes import Change
from splitter.sources.sql.outline import LAST_CLAUSES, SET_OPERATIONS, Part, Parts, Table
from splitter.sources.sql.text import Sql

RANDOM = re.compile(
    r"random(_normal)?|gen_random_\w+|uuid_generate_v[14]\w*|uuidv[47]|array_(sample|shuffle)"
)
AGGREGATE = re.compile(
    r"avg|count|sum|min|max|mode|every|corr|variance|any_value|\w+_agg\w*"
    r"|(bit|bool)_(and|or|xor)|(stddev|var_|covar_|regr_|percentile_)\w*"
)
# Of two columns with their tables' names, in a text that has a space between any two tokens.
COMPARISON = re.compile(r"\w+ \. (\w+) ([<>=!](?: [<>=])?) \w+ \. (\w+)")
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
        self.key = _first_column(self.parts)
        self.definitions = outline.named_queries(self.parts)
        self.views: dict[Table, Parts | None] = {}

    @cached_property
    def tables(self) -> list[Table]:
        """All that it reads, also through views."""
        return list(self._tables_in(self.parts, set()))

    @property
    def has_condition(self) -> bool:
        return (
            any(part.word in CONDITIONS for part in outline.everything(self.parts))
            or not self.functions.issubset(TRANSPARENT)
            or any(self._view(table) for table in self.tables)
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
            and not any(map(self._view, self.tables))
        )

    @property
    def functions(self) -> set[str]:
        """The names that it calls, also in views."""
        roots = [self.parts, *filter(None, map(self._view, self.tables))]
        queries = [query for root in roots for query in (root, *outline.subqueries(root))]
        return {name for query in queries for name in outline.calls(query)}

    def require_askable(self, code: Mapping[str, str] | None = None) -> None:
        """Refuses a selection that cannot be asked again.

        `code` is that of the source's own `functions`, if it is known.
        """
        obstacles = chain(self._obstacles(), self._obstacles_in_functions(code or {}))
        if obstacle := next(obstacles, ""):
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
            yield from self._obstacles_in(branch, changed, outline.until(branch, ("FROM",)))
        views = [view for table in self.tables if (view := self._view(table))]
        inner = [query for each in (self.parts, *views) for query in outline.subqueries(each)]
        for query in (*views, *inner):
            ungrouped = [] if _is_grouped_by(query, self.key) else query
            yield from self._obstacles_in(query, changed, ungrouped)
        names = {part.name for each in (self.parts, *views) for part in outline.everything(each)}
        for table in sorted(changed):
            if self._can_unmatch_others(table, names) and self._reads_other_rows(table):
                yield f"it reads other rows of {table}, so the job's own changes could alter it"

    def _obstacles_in_functions(self, code: Mapping[str, str]) -> Iterator[str]:
        for function, text in code.items():
            called = re.findall(r"(\w+)\s*\(", text.lower())
            tables = sorted(
                self._changed().intersection(re.findall(r"\w+", f"{text} {text.lower()}"))
            )
            if any(map(RANDOM.fullmatch, called)):
                yield f"{function}() gives another answer each time"
            elif tables and (any(map(AGGREGATE.fullmatch, called)) or "over" in called):
                yield f"{function}() depends on other rows of {tables[0]}, which the job changes"

    def _can_unmatch_others(self, table: str, names: set[str]) -> bool:
        """Says whether changing a row of the table can matter to a selection that uses
        these names.
        """
        changes = [change for change in self.changes if change.table.name == table]
        verbs = {change.verb for change in changes}
        if verbs == {"UPDATE"}:
            return any(change.set_columns & names for change in changes)
        return not (verbs == {"DELETE"} and _finds_later_duplicates(self.parts))

    def _reads_other_rows(self, table: str) -> bool:
        """Says whether a key's answer depends on rows of the table that belong to other keys."""
        keys = {
            name for each in self.changes if each.table.name == table for name in each.key_columns
        }
        first = next(outline.from_items(self.parts), None)
        is_direct = isinstance(first, Table) and self.tables == [first] and first.name == table
        if is_direct and self.key and keys and self.key not in keys:
            return True  # Such as the parents of the rows that match.
        return self._count_reads(self.parts, table, {}) > 1

    def _count_reads(self, query: Parts, table: str, known: dict[Table, int]) -> int:
        """Counts how often the query reads the table, counting reads of one and the
        same row once.
        """
        counts = [0]
        for branch in _branches(outline.body(query)):
            count = 0
            for item in outline.from_items(branch):
                if isinstance(item, Table):
                    count += self._count_reads_behind(item, table, known)
            for level in outline.own_levels(branch):
                for place, part in enumerate(level):
                    if part.inner and part.is_query:
                        reads = self._count_reads(part.inner, table, known)
                        if _is_key_in(level[:place], part.inner, self.key):
                            counts.append(reads)
                        else:
                            count += reads
            counts.append(count)
        return max(counts)

    def _count_reads_behind(self, item: Table, table: str, known: dict[Table, int]) -> int:
        if item not in known:
            # Noted first, because a recursive query meets its own name again.
            behind = self._tables_in(self._definition(item) or [], set())
            known[item] = int(table in {item.name, *(each.name for each in behind)})
            if definition := self._definition(item):
                known[item] = self._count_reads(definition, table, known)
        return known[item]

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
        """Names the tables that the job changes.

        Where the statement does not say, that is the one selected from first.
        """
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
    """Lists the queries that give the keys: one, or each side of a UNION and its like."""
    return outline.split(parts, *SET_OPERATIONS)


def _has_distinct_on(query: Parts) -> bool:
    return any((one.word, other.word) == ("DISTINCT", "ON") for one, other in pairwise(query))


def _columns(query: Parts) -> list[str]:
    """Lists the names of the selected columns. One that is an expression is blank."""
    selected = outline.until(outline.body(query)[1:], ("FROM",))
    if selected and selected[0].word in ("DISTINCT", "ALL"):
        selected = selected[1:]
    return [outline.column_of(each) for each in outline.listed(selected)]


def _first_column(query: Parts) -> str:
    return _columns(query)[0]


def _is_grouped_by(query: Parts, key: str) -> bool:
    by_number = {str(place): name for place, name in enumerate(_columns(query), start=1)}
    for clause in outline.clauses(query, "GROUP"):
        for item in filter(None, outline.listed(clause[1:])):
            if key and key == by_number.get(item[0].text, outline.column_of(item)):
                return True
    return False


def _is_key_in(before: Parts, subquery: Parts, key: str) -> bool:
    """Says whether it reads `key IN (SELECT key …)`, which is about the key's own row."""
    names = [part.name for part in before[-3:] if part.word != "NOT"]
    return bool(key) and names[-2:] == [key, "in"] and _first_column(subquery) == key


def _finds_later_duplicates(parts: Parts) -> bool:
    """Says whether rows are compared only as in `a.email = b.email AND a.id > b.id`.

    The first of each set of duplicates is then never selected, and all others go on matching.
    """
    text = " ".join(part.name or part.text for part in outline.everything(parts))
    comparisons = COMPARISON.findall(text)
    if any(one != other for one, _, other in comparisons) or re.search(
        r"\bnot (exists|in)\b", text
    ):
        return False
    return sorted(sign for _, sign, _ in comparisons if sign != "=") in (["<"], [">"])
