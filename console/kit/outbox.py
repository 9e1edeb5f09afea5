"""Notifications are written with whatever causes them, and sent afterwards, at least once."""

import json
import re
from collections.abc import Collection, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Now

from console.kit import sql
from console.kit.models import Channel, Delivery, Notification
from console.kit.preferences import CONSOLE_ADDRESS, NOTIFICATION_CHANNELS, NOTIFICATION_INTERVAL

Level = Notification.Level

MOST_LISTED = 50
LONGEST_BACK_OFF = 900
SENDING_TIME = timedelta(seconds=30)

# Building this through the ORM took a third of the SLA agent's time.
STORED = ["uuid", "level", "subject", "body", "path"]
STORE = """
    INSERT INTO kit_notification ({0})
    SELECT {0} FROM json_populate_recordset(NULL::kit_notification, %s) RETURNING id
""".format(", ".join(STORED))


def notify(*notifications: Notification, channels: Collection[str] = ()) -> None:
    """Stores notifications.

    Call it in the transaction that causes them. With no channels named, they go to the default
    ones.
    """
    if not notifications:
        return
    with transaction.atomic(savepoint=False):
        rows = [{name: str(getattr(each, name)) for name in STORED} for each in notifications]
        for each, (pk,) in zip(notifications, sql.fetch(STORE, [json.dumps(rows)]), strict=True):
            each.pk = pk
        if names := _resolve(channels or re.findall(r"\w+", NOTIFICATION_CHANNELS.get())):
            sql.execute(
                """INSERT INTO kit_delivery (notification_id, channel_id, due_at)
                   SELECT notification, channel, clock_timestamp() + make_interval(secs => %s)
                   FROM unnest(%s::bigint[]) AS notification, unnest(%s::text[]) AS channel""",
                [NOTIFICATION_INTERVAL.get(), [each.pk for each in notifications], names],
            )


@transaction.atomic
def send_test(channel: Channel, sender: str) -> None:
    """Sends a test through the outbox and a server, as the real ones go."""
    test = Notification(level=Level.INFO, subject=f"A test of the channel {channel}, by {sender}")
    notify(test, channels=[channel.name])
    test.deliveries.update(due_at=Now())
    Channel.objects.filter(pk=channel.pk, failures__gt=0).update(next_at=Now())


def offer(name: str) -> None:
    Channel.objects.update_or_create(name=name, defaults={"offered": True})


def deliver(name: str, url: str) -> None:
    """Sends all that wait as one message, once the channel's oldest notification is due."""
    waiting = Delivery.objects.filter(channel=name)
    if not waiting.filter(due_at__lte=Now()).exists():
        return
    channel = Channel.objects.filter(name=name)
    # No lock is held while sending. If this server dies, another takes over when the time is up.
    if not channel.filter(next_at__lte=Now()).update(next_at=Now() + SENDING_TIME):
        return
    ids = list(waiting.order_by("pk").values_list("pk", flat=True)[:100_000])
    listed = Notification.objects.filter(deliveries__in=ids[:MOST_LISTED]).order_by("pk")
    if error := ids and _send(url, list(listed), len(ids)):
        failures = channel.values_list("failures", flat=True).first() or 0
        pause = timedelta(seconds=min(2 ** min(failures + 1, 20), LONGEST_BACK_OFF))
        channel.update(failures=F("failures") + 1, error=error, next_at=Now() + pause)
        return
    with transaction.atomic():
        sql.execute("DELETE FROM kit_delivery WHERE id = ANY(%s::bigint[])", [ids])
        channel.update(failures=0, error="", sent_at=Now(), next_at=Now())


def _resolve(wanted: Collection[str]) -> list[str]:
    names = {name.lower() for name in wanted} - {"none"}
    known = dict(Channel.objects.values_list("name", "offered"))
    if "all" in names:
        names = names - {"all"} | {name for name in known if known[name]}
    # A channel that no server has still collects its messages, and shows on the dashboard.
    new = [Channel(name=name) for name in sorted(names - known.keys())]
    Channel.objects.bulk_create(new, ignore_conflicts=True)
    return sorted(names)


def _send(url: str, notifications: Sequence[Notification], count: int) -> str:
    """Returns what went wrong, in words that cannot give the URL away."""
    import apprise  # Slow to load, and most processes never send.

    service = apprise.Apprise()
    if not service.add(url):
        return "Its URL is not one that Apprise knows."
    address = (CONSOLE_ADDRESS.get() or "").rstrip("/")
    parts = [
        [each.subject, each.body, address and each.path and address + each.path, f"Id: {each.uuid}"]
        for each in notifications
    ]
    if count > len(parts):
        parts.append([f"And {count - len(parts):,} more, which the console lists."])
    sent = service.notify(
        title=notifications[0].subject if count == 1 else f"{count:,} notifications",
        body="\n\n".join("\n".join(filter(None, lines)) for lines in parts),
        notify_type=apprise.NotifyType(
            max((each.level for each in notifications), key=Level.values.index)
        ),
        body_format=apprise.NotifyFormat.TEXT,
    )
    return "" if sent else "It could not be reached, or refused the message. See the worker's log."
