"""How users write values: `3`, `2020..2025`, `!7`, `$year`, and `"taken; literally"`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from console.kit.files.export import plain
from console.kit.files.text import tidy
from console.kit.refusal import Refusal, quote

Written = Mapping[str, str | list[str]]
"""Terms by name, as they are stored and as a configuration file holds them."""

UNASSIGNED = "#"
MAX_VALUE = 100
MAX_TEXT = 100_000
NUMBER = re.compile(r"[-+]?(?:[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})")
VARIABLE = re.compile(r"\$(\w+)")
_ATOM = r'"(?:[^"]|"")+"|(?:(?!\.\.)[^"])+?'
_TERM = re.compile(rf"(!?+)\s*+({_ATOM})(?:\s*\.\.\s*({_ATOM}))?")
_PIECE = re.compile(r'(?:"[^"\n]*"|[^;,\n])+')
_NAMED = re.compile(r'([^":=]+)[:=](.*)')
_SPECIAL = re.compile(r'[;,:="]|\.\.|^[!$.]|\.$')


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Term:
    """One value or, with `high`, a range."""

    low: str | Variable
    high: str | Variable | None = None
    excluded: bool = False

    def __str__(self) -> str:
        ends = [_spell(each) for each in (self.low, self.high) if each is not None]
        return ("!" if self.excluded else "") + "..".join(ends)

    @property
    def is_single(self) -> bool:
        return self.high is None and not self.excluded


def parse_term(given: object) -> Term:
    text = tidy(plain(given)).strip()
    if len(text) > 4 * MAX_VALUE:
        raise Refusal(f"{quote(text)} is longer than {MAX_VALUE} characters.")
    if isinstance(given, list | dict) or "\n" in text or not (match := _TERM.fullmatch(text)):
        raise Refusal(
            f"{quote(given)} is not a value, a range such as 1..9, an exclusion such as !7, or a "
            "variable such as $year. A value in double quotes is taken literally."
        )
    return Term(_atom(match[2]), _atom(match[3]) if match[3] else None, bool(match[1]))


def parse(given: object) -> dict[str, str | list[str]]:
    """Takes a table, or text such as `scenario: 1; 2, year: 2026`."""
    table = _table(given) if isinstance(given, str) else given or {}
    if not isinstance(table, dict):
        raise Refusal('Expected a table, such as { scenario = ["1", "2"] }.')
    if empty := [name for name, each in table.items() if each == []]:
        raise Refusal(f"{quote(empty[0])} has no value.")
    return {
        tidy(name).strip(): [str(parse_term(item)) for item in each]
        if isinstance(each, list)
        else str(parse_term(each))
        for name, each in table.items()
    }


def spell(written: Written, between: str = "\n") -> str:
    return between.join(f"{name}: {'; '.join(listed(each))}" for name, each in written.items())


def listed(terms: str | list[str]) -> list[str]:
    return [terms] if isinstance(terms, str) else terms


def variables_in(written: Written) -> set[str]:
    terms = (parse_term(text) for each in written.values() for text in listed(each))
    ends = (end for term in terms for end in (term.low, term.high))
    return {end.name for end in ends if isinstance(end, Variable)}


def resolve(terms: str | list[str], variables: Written) -> list[Term]:
    """Reads terms, and fills in their variables.

    A variable that stands alone may hold several values, ranges and exclusions.
    """
    resolved = []
    for term in map(parse_term, listed(terms)):
        if term.high is not None:
            low, high = _single(term.low, variables), _single(term.high, variables)
            resolved.append(replace(term, low=low, high=high))
        elif isinstance(term.low, Variable):
            held = [parse_term(each) for each in listed(variables[term.low.name])]
            if term.excluded and any(each.excluded for each in held):
                raise Refusal(f"{term} excludes a variable that holds an exclusion.")
            resolved += [replace(each, excluded=each.excluded or term.excluded) for each in held]
        else:
            resolved.append(term)
    return resolved


def number(text: str, variables: Written) -> Decimal:
    """Reads a number, or a variable that holds one."""
    variable = VARIABLE.fullmatch(text)
    value = _single(Variable(variable[1]), variables) if variable else text
    if not NUMBER.fullmatch(value):
        origin = f" in {text}" if variable else ""
        raise Refusal(f"{quote(value)}{origin} is not a number such as 3.5.")
    return Decimal(value)


def in_order(values: Iterable[str]) -> list[str]:
    """Numbers by size, then texts."""
    return sorted(
        values,
        key=lambda each: (0, Decimal(each), each) if NUMBER.fullmatch(each) else (1, 0, each),
    )


def _table(text: str) -> dict[str, str | list[str]]:
    if len(text) > MAX_TEXT:
        raise Refusal(f"It is longer than the limit of {MAX_TEXT:,} characters.")
    table: dict[str, list[str]] = {}
    terms = None
    for piece in filter(str.strip, _PIECE.findall(text)):
        if named := _NAMED.fullmatch(piece):
            terms, piece = table.setdefault(named[1].strip(), []), named[2]
        if terms is None:
            raise Refusal("Write a name, a colon and its values, such as “scenario: 1; 2”.")
        terms += [piece] if piece.strip() else []
    return {name: each[0] if len(each) == 1 else each for name, each in table.items()}


def _atom(text: str) -> str | Variable:
    if variable := VARIABLE.fullmatch(text):
        return Variable(variable[1])
    value = (text[1:-1].replace('""', '"') if text.startswith('"') else text).strip()
    if not 0 < len(value) <= MAX_VALUE:
        raise Refusal(f"{quote(value)} must have 1 to {MAX_VALUE} characters.")
    return value


def _spell(atom: str | Variable) -> str:
    if isinstance(atom, Variable):
        return f"${atom.name}"
    return '"' + atom.replace('"', '""') + '"' if _SPECIAL.search(atom) else atom


def _single(atom: str | Variable, variables: Written) -> str:
    if isinstance(atom, str):
        return atom
    first, *more = map(parse_term, listed(variables[atom.name]))
    if more or not first.is_single:
        raise Refusal(f"${atom.name} must hold a single value here.")
    return str(first.low)
