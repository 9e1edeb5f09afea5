from django import template

from splitter.assignment.runs import outcomes
from splitter.engine.models import Run

register = template.Library()


@register.filter
def has_records_under(run: Run, counter: str) -> bool:
    return run.component_name in ("assignment", "revert_assignment") and outcomes.are_kept(
        run, counter
    )
