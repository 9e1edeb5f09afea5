from console.kit.names import Names
from splitter.assignment.models import Rule


def _groups() -> set[str]:
    groups = Rule.objects.exclude(group="").values_list("group", flat=True)
    return {each.lower() for each in groups}


Names("rule group", _groups, fields="rule_group", ignores_case=True)
