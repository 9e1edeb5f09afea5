"""What a statement changes, as far as its text says."""

from collections.abc import Iterator
from dataclasses import dataclass

from splitter.sources.sql import outline
from splitter.sources.sql.outline import Part, Parts, Table
from splitter.sources.sql.text import Sql


@dataclass(frozen=True)
class Change:
    """An INSERT, UPDATE, DELETE or MERGE: the statement itself, or one of its WITH queries."""

    verb: str
    table: Table
    parts: Parts
    """All that follows the table's name."""
    is_main: bool

    @property
    def set_columns(self) -> set[str]:
        """The columns that an UPDATE writes."""
        names = set()
        for assignments in outline.clauses(self.parts, "SET"):
            for assignment in filter(None, outline.listed(assignments)):
                names |= {part.name for part in assignment[0].inner or assignment[:1]}
        return names - {""}

    @property
    def keys(self) -> list[tuple[str, ...]]:
        """The columns of its table in each `a = ANY(:ids)` or `(a, b) = ANY(:ids)` of its WHERE."""
        if self.verb not in ("UPDATE", "DELETE"):
            return []
        heading = outline.until(self.parts, ("SET", "USING", "WHERE"))
        alias = heading[-1].name if heading else self.table.name
        found = []
        for where in outline.clauses(self.parts, "WHERE"):
            for term in outline.split(where, "AND"):
                columns = _compared_with_the_keys(term)
                if columns and all(_is_column_of(alias, each) for each in columns):
                    found.append(tuple(each[-1].name for each in columns))
        return found

    @property
    def key_columns(self) -> list[str]:
        return [name for key in self.keys for name in key]


def _compared_with_the_keys(term: Parts) -> list[Parts]:
    if not term or [part.text for part in term[-1].inner or []] != [":ids"]:
        return []
    for operator in (["=", "ANY"], ["IN"]):
        start = -1 - len(operator)
        if [part.word or part.text for part in term[start:-1]] == operator:
            left = term[:start]
            return outline.listed(left[0].inner if len(left) == 1 and left[0].inner else left)
    return []


def _is_column_of(alias: str, parts: Parts) -> bool:
    is_own = len(parts) == 1 or (len(parts) == 3 and parts[0].name == alias)
    return is_own and bool(parts[-1].name)


def changes_of(statement: Sql) -> list[Change]:
    """Lists what a statement changes.

    Of a CALL, or a SELECT of a function, only the source knows.
    """
    parts = outline.outline(statement)
    found = [*_change(parts, is_main=True)]
    for query in outline.subqueries(parts):
        found += _change(query, is_main=False)
    return found


def has_stray_or(statement: Sql) -> bool:
    """Says whether a change that uses the keys has an OR with a side that nothing ties to them."""
    ties = Ties(outline.named_queries(outline.outline(statement)))
    return any(
        ties.mention(each.parts) and not ties.hold(each.parts) for each in changes_of(statement)
    )


class Ties:
    """Finds whether a query's rows depend on `:ids`. Where that is unclear, they are taken to."""

    def __init__(self, named_queries: dict[str, Parts]) -> None:
        self.mentioning: set[str] = set()
        self.holding: set[str] = set()
        for name, query in named_queries.items():
            if self.mention(query):
                self.mentioning.add(name)
            if self.hold(query):
                self.holding.add(name)

    def mention(self, parts: Parts) -> bool:
        return any(
            each.text == ":ids" or each.name in self.mentioning
            for each in outline.everything(parts)
        )

    def hold(self, query: Parts) -> bool:
        conditions = list(outline.clauses(query, "WHERE"))
        within = {part.start for condition in conditions for part in condition}
        elsewhere = [part for part in query if part.start not in within]
        return any(map(self._in_part, elsewhere)) or any(map(self._in_condition, conditions))

    def _in_condition(self, condition: Parts) -> bool:
        return all(any(map(self._in_part, side)) for side in outline.split(condition, "OR"))

    def _in_part(self, part: Part) -> bool:
        if part.inner is None:
            return part.text == ":ids" or part.name in self.holding
        return self.hold(part.inner) if part.is_query else self._in_condition(part.inner)


def _change(parts: Parts, is_main: bool) -> Iterator[Change]:
    parts = outline.body(parts)
    if parts and parts[0].word in outline.CHANGES:
        verb = parts[0].word
        table, rest = outline.table_at(parts[1 if verb == "UPDATE" else 2 :])
        if table:
            yield Change(verb, table, rest, is_main)
