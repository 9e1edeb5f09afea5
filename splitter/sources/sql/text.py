"""Reads a user's SQL as psql does: just far enough to find its end and its `:names`."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from console.kit.refusal import Refusal, quote
from splitter.sources.sql.key_type import KeyType

# All beyond ASCII counts as a letter. As a range, it would take each command 20 ms to compile.
NAME = r"(?:[A-Za-z_]|[^\x00-\x7f])(?:\w|[^\x00-\x7f])*+"
TOKEN = re.compile(
    rf"""(?P<blank> \s+ | --[^\n\r]* )
       | (?P<comment> /\* )
       | (?P<quoted> [eE]'(?:[^'\\]|\\.|''|'[ \t]*[\n\r]\s*')*+' | '[^']*' | "[^"]*"
                   | (?P<tag> \$(?:{NAME})?\$ ) .*? (?P=tag) )
       | (?P<unclosed> [eE]?' | " | \$(?:{NAME})?\$ )
       | (?P<word> {NAME} (?:[\w$]|[^\x00-\x7f])*+ )
       | (?P<name> :{NAME} )
       | (?P<numbered> \$[0-9]+ )
       | (?P<other> :: | . )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
# Changes no answer, and keeps the planner from searching an index for each value of a long list
# together with each of a chunk's keys. It then looks the rows up in a hash of the list.
AS_A_FILTER = " >= true"
COMMENT_EDGE = re.compile(r"/\*|\*/")


@dataclass(frozen=True)
class Bound:
    """A value as its text, with the type that it is cast to. Without one, its place decides."""

    text: str
    type: str = ""
    is_long_list: bool = False
    takes_compared_type: bool = False
    """Whether a list that is all of an `ANY(…)` or `ALL(…)` has the type of what it is compared
    with. PostgreSQL hashes only such a list, and reads through any other for each row."""


@dataclass(frozen=True)
class Sql:
    """One statement, without its semicolon."""

    tokens: list[tuple[str, str]]

    @classmethod
    def read(cls, text: str) -> "Sql":
        tokens, depth, ended = [], 0, False
        for kind, token in tokens_of(text):
            if token == ";":
                ended = True
            elif not ended:
                tokens.append((kind, token))
            elif kind != "blank":
                raise Refusal(f"Give a single statement. A second begins at {quote(token)}.")
            if kind == "numbered":
                raise Refusal(f"{token} has no value here. Values have names, as in :name.")
            depth += (token == "(") - (token == ")")
            if depth < 0:
                raise Refusal("A closing parenthesis has no opening one.")
        if depth:
            raise Refusal("A parenthesis is never closed.")
        return cls(tokens)

    @property
    def verb(self) -> str:
        return next((token.upper() for kind, token in self.tokens if kind == "word"), "")

    @property
    def text(self) -> str:
        return "".join(token for _, token in self.tokens)

    @property
    def essence(self) -> list[str]:
        """Equal for two statements that differ only in spacing, comments and capitals."""
        return [
            token.lower() if kind == "word" else token
            for kind, token in self.tokens
            if kind != "blank"
        ]

    @property
    def names(self) -> Collection[str]:
        return {token[1:] for kind, token in self.tokens if kind == "name"}

    @property
    def variables(self) -> set[str]:
        """Its `:names`, without those that may be the end of a slice, as in `list[1:n]`."""
        found, subscripts = set(), []
        for (kind_before, before), (kind, token) in pairwise([("blank", ""), *self.tokens]):
            if token == "[":
                subscripts.append(before.upper() != "ARRAY" and kind_before != "blank")
            elif token == "]" and subscripts:
                subscripts.pop()
            elif kind == "name" and not any(subscripts) and kind_before != "quoted":
                found.add(token[1:])
        return found

    def bind(self, values: Mapping[str, Any], ids: KeyType | None = None) -> tuple[str, list[Any]]:
        """Gives the text with `$1`, `$2`, … and their values. As in psql, other names stay.

        With the type of `ids`, it is the statement of a chunk.
        """
        used = sorted(name for name in self.names if name in values)
        places = {name: f"${number}" for number, name in enumerate(used, start=1)}
        bound = [each.text if isinstance(each := values[name], Bound) else each for name in used]
        return self.written(values, places, ids, in_a_chunk=ids is not None), bound

    def written(
        self,
        values: Mapping[str, Any],
        places: Mapping[str, str],
        ids: KeyType | None = None,
        in_a_chunk: bool = False,
    ) -> str:
        """Gives the text, with each name that has a place replaced by that."""
        texts, last_two, must_filter = [], ("", ""), False
        for place, (kind, token) in enumerate(self.tokens):
            name = token[1:] if kind == "name" else ""
            is_compared = last_two in (("ANY", "("), ("IN", "("))
            if name not in places:
                texts.append(f"){AS_A_FILTER}" if must_filter and token == ")" else token)
            elif name == "ids" and ids:
                keys = ids.rows if ids.is_nested and is_compared else ids.arrays
                texts.append(keys(places[name]))
            elif type := self._cast(values[name], last_two, place):
                texts.append(f"({places[name]}::{type})")
            else:
                texts.append(f"({places[name]})")
            if kind != "blank":
                is_long = getattr(values.get(name), "is_long_list", False)
                must_filter = in_a_chunk and is_long and last_two == ("ANY", "(")
                last_two = (last_two[1], token.upper())
        return "".join(texts)

    def _cast(self, value: object, last_two: tuple[str, str], place: int) -> str:
        """Gives the type that a value is cast to at this place among the tokens, if any."""
        if not isinstance(value, Bound):
            return ""
        if value.takes_compared_type and last_two in (("ANY", "("), ("ALL", "(")):
            following = (token for kind, token in self.tokens[place + 1 :] if kind != "blank")
            if next(following) == ")":
                return ""
        return value.type


def selection(text: str, values: Collection[str] = ()) -> Sql:
    read = Sql.read(text)
    if read.verb not in ("SELECT", "WITH", "VALUES", "TABLE"):
        raise Refusal("The selection must be a SELECT of keys.")
    if "ids" in read.names and "ids" not in values:
        raise Refusal("The selection cannot use :ids. It is what finds them.")
    return read


def statement(text: str) -> Sql:
    read = Sql.read(text)
    if "ids" not in read.names:
        raise Refusal(
            "The statement must use :ids, outside quotes and comments, as in WHERE id = ANY(:ids). "
            "Without it, every chunk would change the same rows."
        )
    if read.verb not in ("UPDATE", "DELETE", "INSERT", "MERGE", "WITH", "SELECT", "CALL"):
        raise Refusal("The statement must be an UPDATE, DELETE, INSERT, MERGE, SELECT or CALL.")
    return read


def tokens_of(text: str) -> Iterator[tuple[str, str]]:
    start = 0
    while match := TOKEN.match(text, start):
        kind, end = str(match.lastgroup), match.end()
        if kind == "unclosed":
            raise Refusal(f"The quote that begins {quote(text[start:])} is never closed.")
        if kind == "comment":
            kind, end = "blank", _end_of_comment(text, start)
        yield kind, text[start:end]
        start = end


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for edge in COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise Refusal(f"The comment that begins {quote(text[start:])} is never closed.")
