"""Notifications are written with whatever causes them, and sent afterwards, at least once."""

import json
import re
from collections.abc import Collection

from django.db import transaction
from django.db.models.functions import Now

from console.kit import sql
from console.kit.models import Channel, Notification
from console.kit.preferences import NOTIFICATION_CHANNELS, NOTIFICATION_INTERVAL

Level = Notification.Level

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
    channel.destinations.filter(failures__gt=0).update(next_at=Now())


def offer(name: str) -> None:
    Channel.objects.update_or_create(name=name, defaults={"offered": True})


def _resolve(wanted: Collection[str]) -> list[str]:
    names = {name.lower() for name in wanted} - {"none"}
    known = dict(Channel.objects.values_list("name", "offered"))
    if "all" in names:
        names = names - {"all"} | {name for name in known if known[name]}
    # A channel that no server has still collects its messages, and shows on the dashboard.
    new = [Channel(name=name) for name in sorted(names - known.keys())]
    Channel.objects.bulk_create(new, ignore_conflicts=True)
    return sorted(names)
