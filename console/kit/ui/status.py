from django.db import models
from django.utils.html import format_html
from django.utils.safestring import SafeString

ICONS = {
    "good": "check_circle",
    "busy": "play_circle",
    "idle": "schedule",
    "warn": "error",
    "bad": "cancel",
    "off": "do_not_disturb_on",
}


class Status(models.TextChoices):
    """A member declares its value, its tone (a key of ICONS) and its label together."""

    tone: str

    def __new__(cls, value: str, tone: str = "idle") -> "Status":
        member = str.__new__(cls, value)
        member._value_ = value
        member.tone = tone
        return member

    @property
    def badge(self) -> SafeString:
        return badge(str(self.label), self.tone)


def badge(label: str, tone: str) -> SafeString:
    return format_html(
        '<span class="ls-badge ls-{}" data-icon="{}">{}</span>', tone, ICONS[tone], label
    )
