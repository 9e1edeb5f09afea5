from django import forms

from console.kit.config.system_preference import Preference

NOTIFICATION_INTERVAL = Preference(
    "NotificationInterval",
    "Notifications",
    forms.IntegerField(min_value=0, max_value=86400),
    default=10,
    help="Seconds for which a notification waits, so that those that follow it to the same "
    "channel go in one message.",
)
NOTIFICATION_CHANNELS = Preference(
    "NotificationChannels",
    "Notifications",
    forms.RegexField(r"^[\w\s,]+$", max_length=1000),
    default="all",
    help="The channels, separated by commas, that get whatever names no channel of its own; or "
    "“all”, or “none”.",
)
CONSOLE_ADDRESS: Preference[str | None] = Preference(
    "ConsoleAddress",
    "Notifications",
    forms.RegexField(r"^https?://\S+$", max_length=200),
    default=None,
    help="Where people reach this console, such as https://jobs.example.com. With it, "
    "notifications carry links.",
)
