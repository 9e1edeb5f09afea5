"""What the columns of lists and tables show."""

from typing import Any

from django.contrib import admin
from django.contrib.humanize.templatetags.humanize import intcomma
from django.db.models import Model
from django.utils.html import format_html
from django.utils.safestring import SafeString


def link(url: str, text: object) -> SafeString:
    return format_html('<a class="ls-link" href="{}">{}</a>', url, text)


def gauge(percent: int, tone: str, label: str) -> SafeString:
    return format_html(
        '<span class="ls-inline-progress"><progress class="ls-{tone}" max="100" value="{percent}" '
        'aria-label="{label}"></progress>{percent}%</span>',
        percent=percent,
        tone=tone,
        label=label,
    )


def row_button(label: str, url: str, action: str = "") -> SafeString:
    """Posts the list's own form, which holds the CSRF token, to another address."""
    button = '<button class="ls-button" formaction="{}" name="action" value="{}">{}</button>'
    return format_html(button, url, action, label)


def number(field: str, heading: str) -> Any:
    """Makes a sortable column with thousands separators."""

    @admin.display(description=heading, ordering=field)
    def column(screen: object, row: Model) -> str:
        return format_html('<span class="ls-count">{}</span>', intcomma(getattr(row, field)))

    column.exported = field  # type: ignore[attr-defined]
    return column


def status(heading: str = "State", ordering: str | None = "state") -> Any:
    """Makes a column that shows the badge of a row's `status`."""

    @admin.display(description=heading, ordering=ordering)
    def column(screen: object, row: Any) -> str:
        return row.status.badge

    return column
