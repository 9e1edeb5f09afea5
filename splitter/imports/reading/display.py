"""Shows a preview's values so that their reading cannot be mistaken."""

import re
from contextlib import suppress
from datetime import date, datetime, tzinfo
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from django.db.models.expressions import RawSQL
from django.utils.html import format_html
from django.utils.text import Truncator

from console.kit.files.cells import Type
from console.kit.files.export import plain
from splitter.imports.kind_registry import Kind

MOST_COMPARED = 20_000
COMPARED = RawSQL("SELECT id FROM import_rows ORDER BY line LIMIT %s", [MOST_COMPARED])
CHANGES_SHOWN = 10
STORED_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9:.]+Z)?")


class Change(NamedTuple):
    row: str
    column: str
    before: str
    after: str


class Comparison:
    """Holds the stored rows that the file's first lines name, as they were before the import."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._before = self._stored()

    def changes(self, zone: tzinfo) -> list[Change]:
        found = []
        for name, after in self._stored().items():
            before = self._before.get(name, after)
            for heading, value in after.items():
                if before.get(heading) != value and (before.get(heading) or value) != "":
                    pair = (_stored_value(each, zone) for each in (before.get(heading), value))
                    found.append(Change(name, heading, *pair))
            if len(found) >= CHANGES_SHOWN:
                break
        return found[:CHANGES_SHOWN]

    def _stored(self) -> dict[str, dict[str, Any]]:
        if not (compared := self._kind.compared(COMPARED)):
            return {}
        export, identity = compared
        first = list(islice(export.rows, MOST_COMPARED))
        rows = (dict(zip(export.headings, row, strict=True)) for row in first)
        return {" ".join(plain(row[name]) for name in identity if row[name]): row for row in rows}


def displayed(cell: Any, kind: Type | None, zone: tzinfo) -> str:
    """Shows a converted cell. One that could not be read is shown as it is."""
    with suppress(ValueError, ArithmeticError):
        if kind == Type.NUMBER:
            return _number(Decimal(cell))
        if kind == Type.DATE and STORED_DATE.fullmatch(cell):
            return _date(_parse(cell), zone)
    return Truncator(str(cell)).chars(60)


def _stored_value(value: Any, zone: tzinfo) -> str:
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return _number(Decimal(str(value)))
    return "" if value is None else displayed(plain(value), Type.DATE, zone)


def _parse(text: str) -> date:
    return datetime.fromisoformat(text) if "T" in text else date.fromisoformat(text)


def _number(number: Decimal) -> str:
    """Groups thousands by spaces, and sets the fraction small. Neither needs a mark to be read."""
    whole, _, fraction = f"{number:,f}".replace(",", "\u202f").partition(".")
    if fraction := fraction.rstrip("0"):
        return format_html("{}<small>.{}</small>", whole, fraction)
    return whole


def _date(value: date, zone: tzinfo) -> str:
    if not isinstance(value, datetime):
        return f"{value.day} {value:%B %Y}"
    local = value.astimezone(zone)
    clock = f"{local:%H:%M:%S}" if local.second else f"{local:%H:%M}"
    return f"{local.day} {local:%B %Y}, {clock} {local:%Z}"
