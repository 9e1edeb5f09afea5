from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse

from console.kit.models import Channel, Delivery, Notification
from console.kit.ui.dashboard_card import Card
from console.kit.ui.listing import count_or_more


def cards(user: User) -> list[Card]:
    if not user.has_perms(["kit.view_notification", "kit.view_channel"]):
        return []
    today = Notification.objects.filter(created_at__gt=Now() - timedelta(days=1))
    is_failure = Q(level=Notification.Level.FAILURE)
    overdue = Delivery.objects.filter(due_at__lt=Now() - timedelta(minutes=5)).values("channel")
    dead = Channel.objects.filter(Q(failures__gt=0) | Q(offered=False) | Q(name__in=overdue))
    return [
        Card(
            "Notifications",
            reverse("admin:kit_notification_changelist"),
            {
                "Failures in a day": today.filter(is_failure).count(),
                "Others": count_or_more(today.exclude(is_failure)),
            },
            [
                f"The channel {each} is not taking messages. "
                + (each.error or f"No live server has LOADSPLITTER_CHANNEL_{each.name.upper()}.")
                for each in dead
            ],
        )
    ]
