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
        "is_possible": not undo.obstacle(run),
        "is_complete": undo.count_restored(run) >= undo.count_changed(run) > 0,
        "until": undo.possible_until(run),
        "run": run.undone_by(),
    }


@register.simple_tag
def report_of(run: Run) -> Report | None:
    return Report.of(run)
