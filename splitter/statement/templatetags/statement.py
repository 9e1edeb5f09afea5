"""What the panels of a run on a source show beside its settings."""

from typing import Any

from django import template

from splitter.engine.models import Run
from splitter.sources.models import Footprint
from splitter.statement.rehearsal.frozen import Report
from splitter.statement.table import undo

register = template.Library()


@register.inclusion_tag("statement/footprint.html")
def footprint(run: Run) -> dict[str, Any]:
    return {
        "footprint": Footprint.objects.filter(run=run).first(),
        "updated": run.measured("updated"),
        "in_place": run.measured("in_place"),
    }


@register.simple_tag
def undo_state(run: Run) -> dict[str, Any]:
    return {
        "until": None if undo.obstacle(run) else undo.possible_until(run),
        "run": undo.undoing(run),
    }


@register.simple_tag
def report_of(run: Run) -> Report | None:
    step = run.steps.first()
    return Report.model_validate(step.context) if step else None
