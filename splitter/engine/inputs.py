"""The typed values that a job asks for at each start. They are checked here, and kept as text."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from hashlib import sha256
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from console.kit.files.cells import UNCALCULATED, parse_boolean
from console.kit.files.delimited import Delimited, unguarded
from console.kit.files.text import MEGABYTE, fold, require_size
from console.kit.files.workbook import SIGNATURES, Workbook
from console.kit.refusal import Refusal, quote, require_known, some, unknown

MOST_INPUTS, MOST_VALUES, LONGEST_TEXT, LARGEST_FILE = 50, 1_000_000, 10_000, 100 * MEGABYTE
TITLE_ROWS = 20
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,59}")
INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
DECIMAL = re.compile(r"[-+]?([0-9]{1,40}(\.[0-9]{1,40})?|\.[0-9]{1,40})")
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def _integer(text: str, zone: ZoneInfo) -> str:
    if not (INTEGER.fullmatch(text) and abs(int(text)) < 2**63):
        raise ValueError
    return str(int(text))


def _decimal(text: str, zone: ZoneInfo) -> str:
    if not DECIMAL.fullmatch(text):
        raise ValueError
    return f"{Decimal(text):f}"


def _text(text: str, zone: ZoneInfo) -> str:
    text.encode()  # It raises for what is not Unicode.
    if "\0" in text or len(text) > LONGEST_TEXT:
        raise ValueError
    return text


def _date(text: str, zone: ZoneInfo) -> str:
    if not DATE.fullmatch(text):
        raise ValueError
    return date.fromisoformat(text).isoformat()


def _timestamp(text: str, zone: ZoneInfo) -> str:
    if not DATE.match(text):
        raise ValueError
    moment = datetime.fromisoformat(text)
    # By way of UTC, so that a time which the clocks skip becomes one that exists.
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC).astimezone(zone).isoformat()


@dataclass(frozen=True)
class Type:
    tidy: Callable[[str, ZoneInfo], str]
    """Gives the one spelling of a value, or raises ValueError."""
    load: Callable[[str], Any]
    described: str


TYPES = {
    "integer": Type(_integer, int, "a whole number"),
    "decimal": Type(_decimal, Decimal, "a number such as 1234.5"),
    "text": Type(_text, str, f"a text of at most {LONGEST_TEXT:,} characters"),
    "date": Type(_date, date.fromisoformat, "a date such as 2026-03-01"),
    "timestamp": Type(_timestamp, datetime.fromisoformat, "a time such as 2026-03-01 09:00"),
    "boolean": Type(
        lambda text, _: parse_boolean(text), lambda text: text == "true", "true or false"
    ),
    "uuid": Type(lambda text, _: str(UUID(text)), UUID, "a UUID"),
}


@dataclass(frozen=True)
class Input:
    type: str
    """A name of TYPES, with `[]` for a list."""
    texts: list[str]

    def __str__(self) -> str:
        if not self.is_list:
            return self.texts[0]
        return some(self.texts)

    @property
    def is_list(self) -> bool:
        return self.type.endswith("[]")

    @property
    def element_type(self) -> str:
        return self.type.removesuffix("[]")

    @cached_property
    def value(self) -> Any:
        values = list(map(TYPES[self.element_type].load, self.texts))
        return values if self.is_list else values[0]


Inputs = Mapping[str, Input]


@dataclass(frozen=True)
class File:
    """Stands for the values in a file's first column."""

    data: bytes


def check_declared(declared: Mapping[str, str]) -> None:
    if len(declared) > MOST_INPUTS:
        raise Refusal(f"A job may have at most {MOST_INPUTS} inputs.", "inputs")
    for name, type in declared.items():
        if not NAME.fullmatch(name):
            raise Refusal(f"{quote(name)} is no name. Use letters, digits and _.", "inputs")
        if type.removesuffix("[]") not in TYPES:
            raise unknown("type", type, TYPES, "inputs")


def read_all(declared: Mapping[str, str], given: Mapping[str, Any], zone: str) -> dict[str, Input]:
    """Refuses a value that is missing, wrong or not asked for. `zone` is for a time without one."""
    require_known("input", given, declared, "inputs")
    return {name: read(name, type, given.get(name), zone) for name, type in declared.items()}


def read(name: str, type: str, given: object, zone: str) -> Input:
    kind, local = TYPES[type.removesuffix("[]")], ZoneInfo(zone)
    items = _items(name, given, kind) if type.endswith("[]") else [given]
    if len(items) > MOST_VALUES:
        raise Refusal(f"The input {name} has more than the limit of {MOST_VALUES:,} values.", name)
    # An empty list is refused too: `<> ALL` of it would be true of every row.
    if not items or items == [None] or items == [""]:
        raise Refusal(f"The input {name} is missing. Give {described(type)}.", name)
    texts = []
    for item in items:
        try:
            texts.append(kind.tidy(_as_text(item, strips=kind is not TYPES["text"]), local))
        except (ValueError, OverflowError):
            hint = ""
            if isinstance(given, File) and not texts:
                hint = f" If that is a heading, it must be {name}."
            raise Refusal(
                f"The input {name}: {quote(item)} is not {kind.described}.{hint}", name
            ) from None
    return Input(type, texts)


def stand_ins(declared: Mapping[str, str]) -> dict[str, Input]:
    """Makes up values, with which a job can be checked when it is saved."""
    texts = {"date": "2000-01-01", "timestamp": "2000-01-01T00:00:00+00:00", "boolean": "true"}
    texts["uuid"] = str(UUID(int=1))
    return {
        name: Input(type, [texts.get(type.removesuffix("[]"), "1")])
        for name, type in declared.items()
    }


def digest(inputs: Inputs) -> str:
    """Is equal for the same values, in whatever order a list has them. Blank without any."""
    if not inputs:
        return ""
    values = {name: sorted(set(_compared(each))) for name, each in inputs.items()}
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def _compared(given: Input) -> Iterable[str]:
    """Spells equal values alike, such as 1.5 and 1.50, or one moment in two time zones."""
    if given.element_type == "decimal":
        return (str(Fraction(text)) for text in given.texts)
    if given.element_type == "timestamp":
        return (datetime.fromisoformat(text).astimezone(UTC).isoformat() for text in given.texts)
    return given.texts


def described(type: str) -> str:
    described = TYPES[type.removesuffix("[]")].described
    return f"a list, in which each is {described}" if type.endswith("[]") else described


def _as_text(item: object, strips: bool) -> str:
    if isinstance(item, str):
        return item.strip() if strips else item
    if isinstance(item, bool):
        return str(item).lower()
    if isinstance(item, float):
        return f"{Decimal(repr(item)):f}"
    if isinstance(item, int | Decimal | date | UUID):
        return str(item)
    raise ValueError


def _items(name: str, given: object, kind: Type) -> list[Any]:
    """Takes a list as it is, a file's first column, a text's lines, or one line's values."""
    if isinstance(given, File):
        return _first_column(name, given.data, kind)
    if not isinstance(given, str):
        return given if isinstance(given, list) else [given]
    parts = given.split("\n") if "\n" in given else given.split(",")
    return [part.strip() for part in parts if part.strip()]


def _first_column(name: str, data: bytes, kind: Type) -> list[str]:
    require_size(len(data), LARGEST_FILE)
    source = Workbook(data, "", {fold(name)}) if data.startswith(SIGNATURES) else Delimited(data)
    values: list[str] = []
    widths, has_heading, are_all_digits = set(), False, True
    for line, row in source.rows():
        if not "".join(row).strip():
            continue
        widths.add(len(row))
        are_all_digits = are_all_digits and "".join(row[1:]).isdigit()
        if not (first := row[0].strip()):
            raise Refusal(f"The input {name}: line {line} has nothing in its first column.", name)
        if first == UNCALCULATED:
            raise Refusal(f"The input {name}: line {line} is a formula with no result.", name)
        if len(values) < TITLE_ROWS and not has_heading and fold(first) == fold(name):
            if values:
                problem = f"line {line} is the heading. Remove the lines above it"
                raise Refusal(f"The input {name}: {problem}.", name)
            has_heading = True
        elif len(values) <= MOST_VALUES:
            values.append(unguarded(first) if source.has_guards and first[0] in "'=" else first)
        else:
            break
    # Is the comma in “1,234” or “Smith, John” a part of the value? Only a heading can tell.
    may_be_cut = len(values) == 1 or are_all_digits or kind in (TYPES["decimal"], TYPES["text"])
    if len(widths) > 1 or (source.separator and widths - {1} and may_be_cut and not has_heading):
        raise Refusal(
            f"The input {name}: it is not clear where the file's first column ends. Put each value "
            f"on a line of its own, between quotes if it holds a comma, or head the columns, "
            f"the first with {name}.",
            name,
        )
    return values
