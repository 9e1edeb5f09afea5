"""The outside service that a URL names, through Apprise.

Apprise is slow to load and most processes never send, so it is imported where it is used.
"""

from console.kit.sending.message import Message


class Undelivered(Exception):
    """Says what went wrong, in words that cannot give the URL away."""


def split_urls(text: str) -> list[str]:
    from apprise.utils.parse import parse_urls

    return list(dict.fromkeys(parse_urls(text))) or [text]


class Service:
    def __init__(self, url: str) -> None:
        import apprise

        plugin = apprise.Apprise.instantiate(url)
        if plugin is None:
            raise Undelivered("Its URL is not one that Apprise knows.")
        if "overflow=" not in url:
            plugin.overflow_mode = apprise.OverflowMode.SPLIT
        self._limit = plugin.body_maxlen
        self._apprise = apprise.Apprise(plugin)

    def has_room_for(self, message: Message) -> bool:
        """Goes by the limit that Apprise knows. A longer message is sent in several parts."""
        return len(message.title) + len(message.body) <= self._limit

    def takes(self, message: Message) -> bool:
        """Sends it. Apprise does not tell a refusal from an outage."""
        sent = self._apprise.notify(
            title=message.title, body=message.body, notify_type=message.level, body_format="text"
        )
        return bool(sent)
