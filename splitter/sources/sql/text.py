"""Reads a user's SQL as psql does: just far enough to find its end and its `:names`."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from console.kit.refusal import Refusal, quote
from splitter.sources.sql.key_type import KeyType

LETTER = r"A-Za-z_\x80-\U0010ffff"
TOKEN = re.compile(
    rf"""(?P<blank> \s+ | --[^\n\r]* )
       | (?P<comment> /\* )
       | (?P<quoted> [eE]'(?:[^'\\]|\\.|''|'[ \t]*[\n\r]\s*')*+' | '[^']*' | "[^"]*"
                   | (?P<tag> \$(?:[{LETTER}][{LETTER}0-9]*)?\$ ) .*? (?P=tag) )
       | (?P<unclosed> [eE]?' | " | \$(?:[{LETTER}][{LETTER}0-9]*)?\$ )
       | (?P<word> [{LETTER}][{LETTER}0-9$]* )
       | (?P<name> :[{LETTER}][{LETTER}0-9]* )
       | (?P<numbered> \$[0-9]+ )
       | (?P<other> :: | . )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
COMMENT_EDGE = re.compile(r"/\*|\*/")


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
                raise Refusal(f"{token} has no value here. The keys of a chunk are :ids.")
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

    def bind(self, values: Mapping[str, Any], ids: KeyType | None = None) -> tuple[str, list[Any]]:
        """Gives the text with `$1`, `$2`, … and their values. As in psql, other names stay."""
        used = sorted(name for name in self.names if name in values)
        places = {f":{name}": f"${number}" for number, name in enumerate(used, start=1)}
        texts, last_two = [], ("", "")
        for kind, token in self.tokens:
            if token not in places:
                texts.append(token)
            elif token != ":ids" or ids is None:
                texts.append(f"({places[token]})")
            elif ids.is_nested and last_two in (("ANY", "("), ("IN", "(")):
                texts.append(ids.rows(places[token]))
            else:
                texts.append(ids.arrays(places[token]))
            if kind != "blank":
                last_two = (last_two[1], token.upper())
        return "".join(texts), [values[name] for name in used]


def selection(text: str) -> Sql:
    read = Sql.read(text)
    if read.verb not in ("SELECT", "WITH", "VALUES", "TABLE"):
        raise Refusal("The selection must be a SELECT of keys.")
    if "ids" in read.names:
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
