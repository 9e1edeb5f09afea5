from datetime import timedelta
from uuid import uuid4

from django import template
from django.template.backends.utils import csrf_input
from django.utils.html import format_html
from django.utils.safestring import SafeString

register = template.Library()


@register.filter
def duration(value: float | timedelta | None) -> str:
    if value is None or value == "":
        return "–"
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds) // 60, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {round(seconds) % 60} s"


@register.filter
def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


@register.simple_tag(takes_context=True)
def once(context: template.RequestContext) -> SafeString:
    """The CSRF token, and one that `posted_key` reads."""
    return csrf_input(context.request) + format_html(
        '<input type="hidden" name="token" value="{}">', uuid4().hex
    )
