"""The ways in which people spell numbers, dates and truth values.

Each parser returns one canonical text, which PostgreSQL casts, or raises ValueError.
"""

import calendar
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal

MISSING = frozenset({"", "NULL", "null", "Null", "N/A", "n/a", "NA", "#N/A", "NaN", "nan", "-"})
CURRENCIES = "$€£¥"
TRUE = frozenset({"true", "t", "yes", "y", "on", "1", "x"})
FALSE = frozenset({"false", "f", "no", "n", "off", "0"})


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # No leading zero: 01730 is a code, and must not become 1730.
    whole = (
        rf"0|[1-9][0-9]{{0,29}}|[1-9][0-9]{{0,2}}(?:[{thousands} \xa0\u202f'’][0-9]{{3}}){{1,9}}"
    )
    digits = rf"(?:(?:{whole})(?:[{decimal}][0-9]{{1,30}})?|[{decimal}][0-9]{{1,30}})"
    exponent = r"(?:[eE][-+][0-9]{1,2}|(?<=[.,0-9]{3})e[0-9]{1,2})?"
    money = rf"(?:[{CURRENCIES}] ?[-−]?)?{digits}{exponent}(?:\s?[{CURRENCIES}])?"
    # Ledgers put the minus after the amount, or the amount in brackets.
    return re.compile(rf"[-−]?{money}|{digits}-|\((?=.*[{decimal}{CURRENCIES}]){money}\)")


NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,29})(?:\.[0-9]{1,30})?")

MONTHS = [name.lower() for name in calendar.month_name[1:]]
_DAY = r"(?P<day>3[01]|[12][0-9]|0?[1-9])"
_MONTH = r"(?P<month>1[0-2]|0?[1-9])"
_NAME = "(?P<month>{}|sept)\\.?".format("|".join(f"{name}|{name[:3]}" for name in MONTHS))
_YEAR = r"(?P<year>[12][0-9]{3}|[0-9]{2})"
_TIME = (
    r"(?:(?:T|,?\s+)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?\s?(?P<half>[ap]m)?"
    r"\s?(?P<zone>Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_ANY_ORDER = [
    r"(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})",
    rf"(?=[0-9.]{{8}}){_DAY}\.{_MONTH}\.{_YEAR}",
    rf"{_DAY}\.?[- ]{_NAME},?[- ]{_YEAR}",
    rf"{_NAME} {_DAY},? {_YEAR}",
]
DATES = {
    order: [re.compile(form + _TIME, re.IGNORECASE) for form in [*_ANY_ORDER, ordered]]
    for order, ordered in {
        "dmy": rf"(?!.{{1,2}}-.{{1,2}}-..$){_DAY}[-/]{_MONTH}[-/]{_YEAR}",
        "mdy": rf"(?!.{{1,2}}-.{{1,2}}-..$){_MONTH}[-/]{_DAY}[-/]{_YEAR}",
    }.items()
}
PLAIN_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.0+)?)?")


def parse_number(text: str, decimal: str = ".") -> str:
    if not NUMBERS[decimal].fullmatch(text):
        raise ValueError("is not a number")
    if text.endswith("-"):
        text = f"-{text[:-1]}"
    digits = re.sub(rf"[^-+0-9eE{decimal}]", "", text.replace("−", "-").replace("(", "-"))
    try:
        return format(Decimal(digits.replace(decimal, ".")), "f")
    except ArithmeticError:
        raise ValueError("is not a number") from None


def match_date(text: str, order: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(text) for form in DATES[order])), None)


def parse_moment(text: str, order: str = "dmy") -> datetime:
    """Reads a date and time. It is naive unless the text names an offset."""
    if not (match := match_date(text, order)):
        raise ValueError("is not a date")
    part = match.groupdict("")
    year = int(part["year"])
    if len(part["year"]) == 2:
        year += 2000 if year < 50 else 1900
    month = part["month"].lower()
    hour = int(part["hour"] or 0)
    if part["half"]:
        hour = hour % 12 + (12 if part["half"].lower() == "pm" else 0)
    try:
        return datetime(
            year,
            int(month) if month.isdigit() else [name[:3] for name in MONTHS].index(month[:3]) + 1,
            int(part["day"]),
            hour,
            int(part["minute"] or 0),
            int(part["second"] or 0),
            int(part["fraction"][:6].ljust(6, "0")),
            _offset(part["zone"]),
        )
    except ValueError:
        raise ValueError("is not a date that exists") from None


def in_utc(moment: datetime, zone: tzinfo) -> str:
    try:
        aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return aware.astimezone(UTC).isoformat()[:-6] + "Z"
    except OverflowError:
        raise ValueError("is outside the calendar") from None


def parse_boolean(text: str) -> str:
    if (word := text.casefold()) not in TRUE | FALSE:
        raise ValueError("is neither true nor false")
    return "true" if word in TRUE else "false"


def _offset(zone: str) -> tzinfo | None:
    if not zone or zone.isalpha():
        return UTC if zone else None
    offset = timedelta(hours=int(zone[1:3]), minutes=int(zone[3:].lstrip(":") or 0))
    return timezone(-offset if zone[0] == "-" else offset)
