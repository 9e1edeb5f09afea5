import re
from datetime import datetime, tzinfo
from decimal import Decimal

from console.kit.files import cells
from console.kit.files.cells import Type

BARE_NUMBER = re.compile(r"-?[0-9]{1,30}\.?[0-9]{0,30}([eE][-+]?[0-9]{1,2})?")


def typed(text: str, kind: Type, zone: tzinfo) -> str | Decimal | datetime | bool:
    """Reads one value on its own, as in a clause or a rule. Raises ValueError, naming the fault."""
    if kind == Type.NUMBER:
        return Decimal(text if BARE_NUMBER.fullmatch(text) else cells.parse_number(text))
    if kind == Type.DATE:
        day = cells.CLOCK.sub("", text)
        orders = [order for order in cells.DAYS if cells.match_day(day, order)] or ["dmy"]
        moment, *other = {cells.parse_moment(text, order) for order in orders}
        if other:
            raise ValueError("is ambiguous: write it as year-month-day")
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return cells.parse_boolean(text) == "true" if kind == Type.BOOLEAN else text
