from typing import Any

import django_tables2 as tables
from django.contrib.humanize.templatetags.humanize import intcomma

from console.kit.templatetags.kit import duration
from console.kit.ui.status import Status


class Table(tables.Table):
    def __init__(self, *args: Any, orderable: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, orderable=orderable, default="–", **kwargs)


class NumberColumn(tables.Column):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, attrs={"cell": {"class": "ls-number"}}, **kwargs)

    def render(self, value: int) -> str:
        return intcomma(value)


class ValueColumn(tables.Column):
    """Shows a user's value, which may be long and have no space at which to wrap."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, attrs={"td": {"class": "ls-value"}}, **kwargs)


class DurationColumn(NumberColumn):
    def render(self, value: float) -> str:
        return duration(value)


class StatusColumn(tables.Column):
    def render(self, value: Status) -> str:
        return value.badge
