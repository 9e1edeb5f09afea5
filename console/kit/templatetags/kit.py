from datetime import timedelta

from django import template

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
