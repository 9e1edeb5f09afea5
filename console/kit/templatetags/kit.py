import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import groupby
from uuid import uuid4

from django import template
from django.apps import apps
from django.template.backends.utils import csrf_input
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString

from console.kit.hours.notation import DAYS
from console.kit.ui import stale

register = template.Library()
register.filter(stale.typed_in)
register.filter(stale.page_of_the_form)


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
def week(hours: Mapping[str, list[str]]) -> str:
    """Writes opening hours, with neighbouring days that have the same as a range."""
    parts = []
    for spans, same in groupby(DAYS, hours.get):
        first, *others = same
        if spans:
            parts.append(f"{'-'.join([first, *others[-1:]])} {', '.join(spans)}")
    return "; ".join(parts)


@register.filter
def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


@register.filter
def with_code(text: str) -> SafeString:
    """Sets as code what a message for the terminal has between backticks."""
    return SafeString(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.simple_tag(takes_context=True)
def once(context: template.RequestContext) -> SafeString:
    """Writes the CSRF token, and one that `posted_key` reads."""
    return csrf_input(context.request) + format_html(
        '<input type="hidden" name="token" value="{}" data-once>', uuid4().hex
    )


@register.simple_tag(takes_context=True)
def from_apps(context: template.RequestContext, name: str) -> SafeString:
    """Renders `<app>/parts/<name>.html` of each app that has it.

    So a page can show the buttons of apps above its own, without knowing them.
    """
    return SafeString("".join(each.render(context) for each in _parts(name)))


@cache
def _parts(name: str) -> list[template.Template]:
    found = []
    for config in apps.get_app_configs():
        with suppress(template.TemplateDoesNotExist):
            found.append(
                template.Engine.get_default().get_template(f"{config.label}/parts/{name}.html")
            )
    return found
