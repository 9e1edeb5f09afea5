"""The ways in which people spell numbers, dates and truth values.

A parser here reads one value, or raises ValueError. `columns.py` reads whole columns by the same
patterns, so they keep to what both Python and Polars understand: none looks ahead or behind.
"""

import calendar
import re
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import StrEnum


class Type(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    BOOLEAN = "boolean"


MISSING = frozenset({"", "NULL", "null", "Null", "N/A", "n/a", "NA", "#N/A", "NaN", "nan", "-"})
CURRENCY = "[$€£¥]"
TRUE = frozenset({"true", "t", "yes", "y", "on", "1", "x"})
FALSE = frozenset({"false", "f", "no", "n", "off", "0"})
EXACT = "\x1f"
"""Stands before a fraction that a workbook holds as a number, whose point is never in doubt."""
SHEET_ERROR = r"#[A-Z/0]+[!?]"
UNCALCULATED = "#UNCALCULATED!"
"""Stands for a workbook's formula that has no stored result."""


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # No leading zero: 01730 is a code, and must not become 1730.
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands} \xa0\u202f'’][0-9]{{3}}){{1,9}}"
    whole = rf"(?:0|[1-9][0-9]{{0,29}}|{grouped})"
    fraction = rf"{whole}?[{decimal}][0-9]{{1,30}}"
    digits = f"(?:{whole}|{fraction})"
    money = rf"{CURRENCY} ?{digits}|{digits}\s?{CURRENCY}"
    # 12E3 is a code, so an exponent needs a sign or a fraction.
    scientific = rf"{digits}[eE][-+][0-9]{{1,2}}|{fraction}e[0-9]{{1,2}}"
    # Ledgers put the minus after the currency or the amount, or put the amount in brackets.
    negative = rf"{CURRENCY} ?[-−]{digits}|{digits}-|\((?:{fraction}|{money})\)"
    return re.compile(rf"[-−]?(?:{digits}(?:\s?%)?|{money}|{scientific})|{negative}")


NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
VERSION = r"[0-9]{1,4}\.(?:0|[1-9][0-9]{0,2})"
PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,29})(?:\.[0-9]{1,30})?")

MONTHS = [name[:3].lower() for name in calendar.month_name[1:]]
_DAY = r"(?P<day>3[01]|[12][0-9]|0?[1-9])"
_MONTH = r"(?P<month>1[0-2]|0?[1-9])"
_NAME = r"(?P<month>{}|sept)\.?".format("|".join([*calendar.month_name[1:], *MONTHS]))
_YEAR = r"(?P<year>[12][0-9]{3}|[0-9]{2})"
_LONG_YEAR = r"(?P<year>[12][0-9]{3})"
_ANY_ORDER = [
    r"(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})",
    rf"{_DAY}\.{_MONTH}\.{_LONG_YEAR}",
    # With fewer digits, as in 1.2.10, it is a version.
    r"(?P<day>3[01]|[12][0-9]|0[1-9])\.(?P<month>1[0-2]|0[1-9])\.(?P<year>[0-9]{2})",
    rf"{_DAY}\.?[- ]{_NAME},?[- ]{_YEAR}",
    rf"{_NAME} {_DAY},? {_YEAR}",
]
# 03-04-26 may also have its year first, so between hyphens the year needs four digits.
DAYS = {
    order: [
        re.compile(form, re.IGNORECASE)
        for form in [*_ANY_ORDER, f"{one}/{other}/{_YEAR}", f"{one}-{other}-{_LONG_YEAR}"]
    ]
    for order, (one, other) in {"dmy": (_DAY, _MONTH), "mdy": (_MONTH, _DAY)}.items()
}
CLOCK = re.compile(
    r"(?:T|,?\s+)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?\s?(?P<half>[ap]m)?"
    r"\s?(?P<zone>Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?)?$",
    re.IGNORECASE,
)


def number_steps(decimal: str) -> list[tuple[str, str]]:
    """Gives the substitutions that turn a number's spelling into one that a program reads."""
    return [
        ("[−(]", "-"),
        (f"[^-+0-9eE%{decimal}]", ""),
        ("^(.*)-$", r"-\1"),
        (",", "."),
        ("%", "e-2"),
    ]


def parse_number(text: str, decimal: str = ".") -> str:
    if not NUMBERS[decimal].fullmatch(text):
        raise ValueError("is not a number")
    for pattern, replacement in number_steps(decimal):
        text = re.sub(pattern, replacement, text)
    return format(Decimal(text), "f")


def match_day(text: str, order: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(text) for form in DAYS[order])), None)


def parse_day(text: str, order: str) -> date:
    if not (part := match_day(text, order)):
        raise ValueError("is not a date")
    year = int(part["year"])
    if len(part["year"]) == 2:
        year += 2000 if year < 50 else 1900
    month = part["month"].lower()
    try:
        return date(
            year, int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1, int(part["day"])
        )
    except ValueError:
        raise ValueError("is not a date that exists") from None


def parse_clock(text: str) -> time:
    """Reads what follows a day, or midnight. It is naive unless the text names an offset."""
    if not (match := CLOCK.search(text)):
        return time()
    part = match.groupdict("")
    hour = int(part["hour"])
    if part["half"] and hour <= 12:
        hour = hour % 12 + (12 if part["half"].lower() == "pm" else 0)
    try:
        microseconds = int(part["fraction"][:6].ljust(6, "0"))
        return time(
            hour, int(part["minute"]), int(part["second"] or 0), microseconds, _offset(part["zone"])
        )
    except ValueError:
        raise ValueError("is not a date that exists") from None


def parse_moment(text: str, order: str = "dmy") -> datetime:
    return datetime.combine(parse_day(CLOCK.sub("", text), order), parse_clock(text))


def parse_boolean(text: str) -> str:
    if (word := text.casefold()) not in TRUE | FALSE:
        raise ValueError("is neither true nor false")
    return "true" if word in TRUE else "false"


def _offset(zone: str) -> timezone | None:
    if not zone:
        return None
    if zone.isalpha():
        return timezone(timedelta())
    offset = timedelta(hours=int(zone[1:3]), minutes=int(zone[3:].lstrip(":") or 0))
    return timezone(-offset if zone[0] == "-" else offset)
