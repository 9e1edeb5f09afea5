from decimal import Decimal

from django import template

from console.kit.wording import counted
from splitter.engine.models import Step
from splitter.planning.frozen import Packages
from splitter.planning.rules import notation

register = template.Library()


@register.filter
def figure(value: Decimal | None) -> str:
    return "" if value is None else f"{value:,f}"


@register.filter
def packaging(step: Step) -> str:
    cut = Packages.model_validate(step.context)
    if not cut.characteristic:
        return "One subjob"
    return f"{counted(len(cut.packages), 'package')} by {cut.characteristic}"


@register.filter
def terms(written: notation.Written) -> str:
    return notation.spell(written, ", ")
