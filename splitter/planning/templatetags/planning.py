from decimal import Decimal

from django import template

from splitter.planning.rules import notation

register = template.Library()


@register.filter
def figure(value: Decimal | None) -> str:
    return "" if value is None else f"{value:,f}"


@register.filter
def terms(written: notation.Written) -> str:
    return notation.spell(written, ", ")
