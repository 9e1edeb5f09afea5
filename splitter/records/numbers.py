"""Numbers in a text field, which rules and clauses compare by size and not alphabetically."""

from datetime import UTC
from decimal import Decimal

from console.kit.files.cells import Type, parse_number
from console.kit.files.typed import typed


def as_number(text: str) -> Decimal | None:
    """Reads a text as a number, if it is one. A comma is a decimal comma only where it must be."""
    try:
        return Decimal(str(typed(text, Type.NUMBER, UTC)))
    except ValueError:
        pass
    try:
        return Decimal(parse_number(text, ","))
    except ValueError:
        return None
