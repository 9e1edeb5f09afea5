"""Sends what waits in the outbox to one of a channel's URLs."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from hashlib import pbkdf2_hmac

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from console.kit import sql
from console.kit.models import Channel, Delivery, Destination
from console.kit.sending import message
from console.kit.sending.service import Service, Undelivered, split_urls

MOST_LISTED = 50
MOST_COUNTED = 100_000
LONGEST_BACK_OFF = 900
SENDING_TIME = timedelta(seconds=30)
# A notification that waits alone holds up no other, so a short outage is given time to pass.
FAILURES_BEFORE_A_LONE_STAND_IN = 3

NOT_TAKEN = "It could not be reached, or refused the message. See the worker's log."
MARK_TAKEN = "UPDATE kit_delivery SET taken_by = taken_by || %s::text WHERE id = ANY(%s::bigint[])"


def senders_of(channel: str, urls: str) -> list["Sender"]:
    listed = split_urls(urls)
    return [Sender(channel, listed, place) for place in range(len(listed))]


class Sender:
    def __init__(self, channel: str, urls: Sequence[str], place: int) -> None:
        self.channel, self.urls, self.place = channel, urls, place

    def __str__(self) -> str:
        return f"{self.channel} {self.place + 1}" if self.place else self.channel

    @cached_property
    def keys(self) -> list[str]:
        """One for each of the channel's URLs. The hash is slow, since a URL may hold a password."""
        salt = self.channel.encode()
        return [pbkdf2_hmac("sha256", url.encode(), salt, 100_000, 16).hex() for url in self.urls]

    @property
    def key(self) -> str:
        return self.keys[self.place]

    @property
    def destination(self) -> QuerySet[Destination]:
        return Destination.objects.filter(key=self.key)

    def deliver(self) -> None:
        """Sends all that wait, once the oldest is due. If it can, it sends them as one message."""
        deliveries = Delivery.objects.filter(channel=self.channel)
        if deliveries.filter(taken_by__contains=self.keys).exists():
            self.record()  # They waited for a URL that the channel has lost since.
        waiting = deliveries.exclude(taken_by__contains=[self.key]).order_by("pk")
        if not waiting.filter(due_at__lte=Now()).exists():
            return
        Destination.objects.get_or_create(key=self.key, channel_id=self.channel)
        # No lock is held while sending. If this server dies, another goes on when the time is up.
        if not self.destination.filter(next_at__lte=Now()).update(next_at=Now() + SENDING_TIME):
            return
        destination = self.destination.get()
        failures, parts_taken = destination.failures, set(destination.parts_taken)
        ids = list(waiting.values_list("pk", flat=True)[:MOST_COUNTED])
        listed = list(waiting.filter(pk__in=ids[:MOST_LISTED]).select_related("notification"))
        try:
            if listed:
                Attempt(self, failures, parts_taken).send(listed, ids[MOST_LISTED:])
        except Undelivered as problem:
            which = f"URL {self.place + 1} of {len(self.urls)}: " if len(self.urls) > 1 else ""
            pause = timedelta(seconds=min(2 ** min(failures + 1, 20), LONGEST_BACK_OFF))
            self.destination.update(
                failures=failures + 1,
                error=f"{which}{problem}",
                next_at=Now() + pause,
                parts_taken=sorted(parts_taken),
            )
        else:
            self.destination.update(failures=0, error="", next_at=Now(), parts_taken=[])
        self.record()

    @transaction.atomic
    def record(self, taken: Sequence[int] = ()) -> None:
        """Marks these deliveries, forgets those that every URL has, and sums up on the channel."""
        channel = Channel.objects.filter(name=self.channel)
        # The channel's other senders change the same rows.
        channel.select_for_update(no_key=True).exists()
        if taken:
            sql.execute(MARK_TAKEN, [self.key, sql.array(taken)])
            channel.update(sent_at=Now())
        Delivery.objects.filter(channel=self.channel, taken_by__contains=self.keys).delete()
        failing = Destination.objects.filter(key__in=self.keys, failures__gt=0).order_by("error")
        channel.update(
            failures=max((each.failures for each in failing), default=0),
            error=" ".join(each.error for each in failing),
        )


class Attempt:
    """One try at a service, which finds out by smaller messages whether it is down or particular.

    The first try after a success sends the whole and no more, since most failures pass.
    """

    def __init__(self, sender: Sender, failures: int, parts_taken: set[str]) -> None:
        self.sender, self.failures = sender, failures
        self.service = Service(sender.urls[sender.place], parts_taken)
        self.has_split = False
        self.is_up = False

    def send(self, listed: list[Delivery], unlisted: list[int]) -> None:
        """Sends the listed ones, and a count of the others. Raises Undelivered at an outage."""
        whole = message.listing([each.notification for each in listed], len(unlisted))
        if len(listed) > 1 and not self.service.has_room_for(whole):
            self._send_in_two(listed, unlisted, len(listed) // 2)
        elif self._takes(whole):
            self.sender.record([*(each.pk for each in listed), *unlisted])
        elif self.failures and len(listed) > 1:
            # The oldest goes alone first. If the service is down, that shows in few messages.
            self._send_in_two(listed, unlisted, len(listed) // 2 if self.is_up else 1)
        elif self._may_stand_in() and self._takes_a_stand_in(listed[0]):
            self._takes(whole)  # It may have been an outage, which ended just then.
            self.sender.record([listed[0].pk])
        else:
            raise Undelivered(NOT_TAKEN)

    def _send_in_two(self, listed: list[Delivery], unlisted: list[int], cut: int) -> None:
        self.has_split = True
        self.send(listed[:cut], [])
        self.send(listed[cut:], unlisted)

    def _may_stand_in(self) -> bool:
        return self.failures >= (1 if self.has_split else FAILURES_BEFORE_A_LONE_STAND_IN)

    def _takes_a_stand_in(self, delivery: Delivery) -> bool:
        return any(self._takes(each) for each in message.stand_ins(delivery.notification))

    def _takes(self, sent: message.Message) -> bool:
        self.sender.destination.update(next_at=Now() + SENDING_TIME)
        is_taken = self.service.takes(sent)
        self.is_up = self.is_up or is_taken
        return is_taken
