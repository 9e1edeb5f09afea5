"""The outline of a user's SQL: its parentheses, its queries, their clauses and their tables.

This is no parser. It never rewrites an expression, so it works on any SQL that PostgreSQL takes.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from console.kit.refusal import Refusal
from splitter.sources.sql.text import Sql

MAX_DEPTH = 100
CHANGES = ("INSERT", "UPDATE", "DELETE", "MERGE")
QUERIES = ("SELECT", "WITH", "VALUES", "TABLE", *CHANGES)
SET_OPERATIONS = ("UNION", "INTERSECT", "EXCEPT")
LAST_CLAUSES = ("ORDER", "LIMIT", "OFFSET", "FETCH")
# The words that end a FROM list or a WHERE condition.
CLAUSES = ("WHERE", "GROUP", "HAVING", "WINDOW", "DO", "RETURNING", *SET_OPERATIONS, *LAST_CLAUSES)


@dataclass
class Part:
    """A token, or a pair of parentheses with all that is between them."""

    text: str
    start: int
    end: int
    """Where it stands among the statement's tokens."""
    word: str = ""
    """In capitals, if it could be a keyword."""
    name: str = ""
    """As PostgreSQL reads it, if it could be a name."""
    inner: "list[Part] | None" = None

    @property
    def is_query(self) -> bool:
        if not self.inner:
            return False
        first = self.inner[0]
        continues = len(self.inner) == 1 or self.inner[1].word in CLAUSES
        return first.word in QUERIES or (first.is_query and continues)


Parts = list[Part]


@dataclass(frozen=True)
class Table:
    name: str
    schema: str = ""


def outline(sql: Sql) -> Parts:
    levels: list[Parts] = [[]]
    for place, (kind, text) in enumerate(sql.tokens):
        parts = levels[-1]
        if text == "(":
            if len(levels) > MAX_DEPTH:
                raise Refusal(f"Parentheses are nested deeper than the limit of {MAX_DEPTH}.")
            inner: Parts = []
            parts.append(Part(text, place, place + 1, inner=inner))
            levels.append(inner)
        elif text == ")":
            levels.pop()
            levels[-1][-1].end = place + 1
        elif kind == "word":
            is_label = bool(parts) and (parts[-1].text == "." or parts[-1].word == "AS")
            parts.append(
                Part(text, place, place + 1, "" if is_label else text.upper(), text.lower())
            )
        elif text.startswith('"'):
            # A quote within a quoted name is doubled, which reads as two names side by side.
            if parts and parts[-1].end == place and parts[-1].text.startswith('"'):
                first = parts.pop()
                text, start = first.text + text, first.start
            else:
                start = place
            parts.append(Part(text, start, place + 1, name=text[1:-1].replace('""', '"')))
        elif kind != "blank":
            parts.append(Part(text, place, place + 1))
    return levels[0]


def everything(parts: Parts) -> Iterator[Part]:
    for part in parts:
        yield part
        yield from everything(part.inner or [])


def own_levels(parts: Parts) -> Iterator[Parts]:
    """Yields a query's own parts, and those of each pair of parentheses in it that is
    no subquery.
    """
    yield parts
    for part in parts:
        if part.inner and not part.is_query:
            yield from own_levels(part.inner)


def subqueries(parts: Parts) -> Iterator[Parts]:
    """Yields the subqueries at every depth."""
    return (part.inner for part in everything(parts) if part.inner and part.is_query)


def calls(parts: Parts) -> Iterator[str]:
    """Yields the names that stand before parentheses in a query, leaving out its subqueries."""
    for level in own_levels(parts):
        for part, following in pairwise(level):
            if part.name and following.inner is not None:
                yield part.name


def split(parts: Parts, *words: str) -> list[Parts]:
    """Cuts at these words, except within a CASE."""
    pieces: list[Parts] = [[]]
    cases = 0
    for part in parts:
        cases += {"CASE": 1, "END": -1}.get(part.word, 0)
        if part.word in words and cases <= 0:
            pieces.append([])
        else:
            pieces[-1].append(part)
    return pieces


def until(parts: Parts, words: Collection[str]) -> Parts:
    end = next((place for place, part in enumerate(parts) if part.word in words), len(parts))
    return parts[:end]


def listed(parts: Parts) -> list[Parts]:
    """Cuts at the commas."""
    commas = [place for place, part in enumerate(parts) if part.text == ","]
    return [parts[start + 1 : end] for start, end in pairwise([-1, *commas, len(parts)])]


def body(query: Parts) -> Parts:
    """Gives a query without its WITH queries."""
    verbs = [word for word in QUERIES if word != "WITH"]
    return query[len(until(query, verbs)) :] if query and query[0].word == "WITH" else query


def column_of(expression: Parts) -> str:
    """Gives the name of the column that an expression is, perhaps cast or renamed.

    Otherwise it is blank.
    """
    name, rest = table_at(expression)
    is_plain = not rest or rest[0].text == "::" or rest[0].word == "AS"
    return name.name if name and is_plain else ""


def columns(query: Parts) -> list[str]:
    """Lists the names of the selected columns. One that is an expression is blank."""
    selected = until(body(query)[1:], ("FROM",))
    if selected and selected[0].word in ("DISTINCT", "ALL"):
        selected = selected[1:]
    return [column_of(each) for each in listed(selected)]


def clauses(parts: Parts, word: str) -> Iterator[Parts]:
    """Yields what follows each such keyword at this level, up to the next clause."""
    for place, part in enumerate(parts):
        compares = place > 1 and parts[place - 1].word == "DISTINCT" and word == "FROM"
        if part.word == word and not compares:
            yield until(parts[place + 1 :], CLAUSES)


def named_queries(parts: Parts) -> dict[str, Parts]:
    """Finds the WITH queries, at every depth."""
    found = {}
    for query in (parts, *subqueries(parts)):
        if query and query[0].word == "WITH":
            name = ""
            for before, part in pairwise(query):
                if part.word in QUERIES and part.word != "WITH":
                    break
                if before.word in ("WITH", "RECURSIVE") or before.text == ",":
                    name = part.name
                elif part.inner and part.is_query:
                    found[name] = part.inner
    return found


def table_at(parts: Parts) -> tuple[Table | None, Parts]:
    """Gives the name that the parts begin with, and what follows it."""
    if parts and parts[0].word in ("ONLY", "LATERAL"):
        parts = parts[1:]
    if not (parts and parts[0].name):
        return None, parts
    end = 1
    while end + 1 < len(parts) and parts[end].text == "." and parts[end + 1].name:
        end += 2
    return Table(parts[end - 1].name, parts[end - 3].name if end > 1 else ""), parts[end:]


def from_items(parts: Parts) -> Iterator[Table | Parts]:
    """Yields the tables and subqueries that a query selects from, in their order."""
    for items in (*clauses(parts, "FROM"), *clauses(parts, "TABLE")):
        yield from _joined(items)


def _joined(parts: Parts) -> Iterator[Table | Parts]:
    starts = [
        place + 1 for place, part in enumerate(parts) if part.word == "JOIN" or part.text == ","
    ]
    for start, end in pairwise([0, *starts, len(parts)]):
        table, rest = table_at(parts[start:end])
        inner = rest[0].inner if rest else None
        if table and inner is None:  # With parentheses it is a function.
            yield table
        elif inner and not table:
            yield from [inner] if rest[0].is_query else _joined(inner)
