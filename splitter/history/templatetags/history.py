from django import template

from splitter.history import outdated
from splitter.history.models import SyncCriteria

register = template.Library()


@register.simple_tag
def criteria_to_trigger() -> list[tuple[SyncCriteria, int]]:
    return list(outdated.by_criteria().items())
