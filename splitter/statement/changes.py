"""What a statement changes, as far as its text says."""

from collections.abc import Iterator
from dataclasses import dataclass

from splitter.statement import outline
from splitter.statement.outline import Parts, Table
from splitter.statement.text import Sql


@dataclass(frozen=True)
class Change:
    """An INSERT, UPDATE, DELETE or MERGE: the statement itself, or one of its WITH queries."""

    verb: str
    table: Table
    parts: Parts
    """All that follows the table's name."""
    is_main: bool

    @property
    def key_columns(self) -> list[str]:
        """The columns of its table that its WHERE compares as `column = ANY(:ids)`."""
        if self.verb not in ("UPDATE", "DELETE"):
            return []
        heading = outline.until(self.parts, ("SET", "USING", "WHERE"))
        alias = heading[-1].name if heading else self.table.name
        found = []
        for where in outline.clauses(self.parts, "WHERE"):
            for term in outline.split(where, "AND"):
                texts = [part.word or part.text for part in term[-3:]]
                keys = [part.text for part in term[-1].inner or []] if term else []
                column = term[:-3]
                is_own = len(column) == 1 or (len(column) == 3 and column[0].name == alias)
                if texts == ["=", "ANY", "("] and keys == [":ids"] and is_own:
                    found.append(column[-1].name)
        return found


def changes_of(statement: Sql) -> list[Change]:
    """Empty for a CALL, or a SELECT of a function, whose changes only the source knows."""
    parts = outline.outline(statement)
    found = [*_change(parts, is_main=True)]
    for query in outline.subqueries(parts):
        found += _change(query, is_main=False)
    return found


def has_stray_or(statement: Sql) -> bool:
    """Whether a WHERE reads `:ids … OR …`, and nothing ties that other side to the keys."""
    derived = outline.named_queries(outline.outline(statement)).keys()
    for change in changes_of(statement):
        if any(part.name in derived for part in outline.everything(change.parts)):
            continue  # The keys may reach it through a WITH query.
        for where in outline.clauses(change.parts, "WHERE"):
            while len(where) == 1 and where[0].inner and not where[0].is_query:
                where = where[0].inner
            only_here = 0 < _count_ids(where) == _count_ids(change.parts)
            if only_here and not all(map(_count_ids, outline.split(where, "OR"))):
                return True
    return False


def _count_ids(parts: Parts) -> int:
    return sum(part.text == ":ids" for part in outline.everything(parts))


def _change(parts: Parts, is_main: bool) -> Iterator[Change]:
    verbs = [word for word in outline.QUERIES if word != "WITH"]
    parts = parts[len(outline.until(parts, verbs)) :]
    if parts and parts[0].word in outline.CHANGES:
        verb = parts[0].word
        table, rest = outline.table_at(parts[1 if verb == "UPDATE" else 2 :])
        if table:
            yield Change(verb, table, rest, is_main)
