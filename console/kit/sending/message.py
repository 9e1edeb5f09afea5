"""Words notifications as a message."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.text import Truncator

from console.kit.models import Notification
from console.kit.preferences import CONSOLE_ADDRESS

LONGEST_SUBJECT = 150
REFUSED = "This service refused the full text, which the console has."


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    level: str


def listing(notifications: Sequence[Notification], unlisted: int) -> Message:
    count, address = len(notifications) + unlisted, _address()
    parts = [_paragraph(each, address, each.subject, each.body) for each in notifications]
    if unlisted:
        parts.append(f"And {unlisted:,} more, which the console lists.")
    return Message(
        title=notifications[0].subject if count == 1 else f"{count:,} notifications",
        body="\n\n".join(parts),
        level=max((each.level for each in notifications), key=Notification.Level.values.index),
    )


def stand_ins(notification: Notification) -> list[Message]:
    """Gives what to send in place of a refused notification: without its body, then its subject."""
    subjects = [Truncator(notification.subject).chars(LONGEST_SUBJECT), "A notification"]
    return [
        Message(subject, _paragraph(notification, _address(), subject, REFUSED), notification.level)
        for subject in subjects
    ]


def _address() -> str:
    return (CONSOLE_ADDRESS.get() or "").rstrip("/")


def _paragraph(notification: Notification, address: str, subject: str, body: str) -> str:
    link = address + notification.path if address and notification.path else ""
    return "\n".join(filter(None, [subject, body, link, f"Id: {notification.uuid}"]))
