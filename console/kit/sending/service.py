"""The outside service that a URL names, through Apprise.

Apprise is slow to load and most processes never send, so it is imported where it is used.
"""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any

from console.kit.sending.message import Message


class Undelivered(Exception):
    """Says what went wrong, in words that cannot give the URL away."""


def split_urls(text: str) -> list[str]:
    from apprise.utils.parse import parse_urls

    return list(dict.fromkeys(parse_urls(text))) or [text]


class Service:
    def __init__(self, url: str, parts_taken: set[str]) -> None:
        """Keeps in `parts_taken` the parts that have arrived of messages that have not."""
        import apprise

        plugin = apprise.Apprise.instantiate(url)
        if plugin is None:
            raise Undelivered("Its URL is not one that Apprise knows.")
        if "overflow=" not in url:
            plugin.overflow_mode = apprise.OverflowMode.SPLIT
        # Apprise hands each part to one of these, and forgets between calls which have arrived.
        for name in ["send", *(f"send_{each.value}" for each in apprise.NotifyFormat)]:
            if send := getattr(plugin, name, None):
                setattr(plugin, name, partial(self._send_once, send))
        self._parts_taken, self._message_key = parts_taken, ""
        self._limit = plugin.body_maxlen
        self._apprise = apprise.Apprise(plugin)

    def has_room_for(self, message: Message) -> bool:
        """Goes by the limit that Apprise knows. A longer message is sent in several parts."""
        return len(message.title) + len(message.body) <= self._limit

    def takes(self, message: Message) -> bool:
        """Sends it. Apprise does not tell a refusal from an outage."""
        self._message_key = sha256(repr(message).encode()).hexdigest()[:32]
        sent = self._apprise.notify(
            title=message.title, body=message.body, notify_type=message.level, body_format="text"
        )
        if sent:
            self._parts_taken -= {
                each for each in self._parts_taken if each.startswith(self._message_key)
            }
        return bool(sent)

    def _send_once(self, send: Callable[..., bool], *arguments: Any, **part: Any) -> bool:
        if "index" not in part:  # The plugin is calling itself.
            return send(*arguments, **part)
        key = f"{self._message_key} {part['index']}"
        if key in self._parts_taken or send(*arguments, **part):
            self._parts_taken.add(key)
        return key in self._parts_taken
