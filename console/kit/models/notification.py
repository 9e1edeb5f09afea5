import uuid

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from console.kit.ui.status import Status, badge


class Notification(models.Model):
    class Level(Status):
        INFO = "info", "good", "Info"
        WARNING = "warning", "warn", "Warning"
        FAILURE = "failure", "bad", "Failure"

    uuid = models.UUIDField("id", default=uuid.uuid4, help_text="The same in every sending.")
    created_at = models.DateTimeField("time", db_default=Now(), db_index=True)
    level = models.CharField(max_length=10, choices=Level, default=Level.WARNING)
    subject = models.TextField()
    body = models.TextField(blank=True)
    path = models.TextField(blank=True, help_text="The console's page about it.")

    class Meta:
        ordering = ["-pk"]
        default_permissions = ["view"]
        indexes = [
            models.Index("created_at", name="failure_by_time", condition=models.Q(level="failure"))
        ]

    def __str__(self) -> str:
        return self.subject

    @property
    def status(self) -> Level:
        return self.Level(self.level)


class Channel(models.Model):
    """How sending to a channel is going. Its URL, a secret, stays in the servers' environment."""

    name = models.CharField(max_length=100, primary_key=True)
    offered = models.BooleanField(default=False, help_text="Whether a server has had its URL.")
    sent_at = models.DateTimeField("last sent", null=True)
    failures = models.PositiveIntegerField("failures in a row", default=0)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]
        default_permissions = ["view", "delete"]
        permissions = [("test_channel", "Can send test notifications")]

    def __str__(self) -> str:
        return self.name

    @property
    def badge(self) -> str:
        if self.failures:
            return badge("Failing", "bad")
        if not self.offered:
            return badge("On no server", "warn")
        return badge("Working", "good") if self.sent_at else badge("Not used yet", "idle")


class Destination(models.Model):
    """One of a channel's URLs. Each is retried by itself, and the channel shows the worst."""

    key = models.CharField(max_length=32, primary_key=True, help_text="A hash of the URL.")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="destinations")
    next_at = models.DateTimeField("next attempt", db_default=Now())
    failures = models.PositiveIntegerField("failures in a row", default=0)
    error = models.TextField(blank=True)
    parts_taken = ArrayField(
        models.TextField(), db_default=[], help_text="Of messages that have arrived only in part."
    )

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"A URL of {self.channel_id}"


class Delivery(models.Model):
    """The outbox: a notification that a channel has yet to take."""

    notification = models.ForeignKey(Notification, models.CASCADE, related_name="deliveries")
    # No constraint: every transaction that notifies would share a lock on the channel's row.
    channel = models.ForeignKey(
        Channel, models.CASCADE, db_constraint=False, related_name="deliveries"
    )
    due_at = models.DateTimeField()
    taken_by = ArrayField(
        models.TextField(), db_default=[], help_text="The keys of the destinations that have it."
    )

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.notification_id} to {self.channel_id}"
