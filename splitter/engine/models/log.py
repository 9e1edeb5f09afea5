from django.db import models
from django.db.models.functions import Now

from console.kit.ui.status import Status


class Event(models.Model):
    class Level(Status):
        INFO = "info", "idle", "Info"
        NOTE = "note", "busy", "Note"
        WARNING = "warning", "warn", "Warning"
        ERROR = "error", "bad", "Error"

    run = models.ForeignKey("Run", models.CASCADE, related_name="events")
    at = models.DateTimeField("time", db_default=Now())
    level = models.CharField(max_length=10, choices=Level)
    server = models.CharField(max_length=100, blank=True)
    message = models.TextField()

    class Meta:
        verbose_name = "log entry"
        verbose_name_plural = "run log"
        ordering = ["pk"]
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.message

    @property
    def status(self) -> Level:
        return self.Level(self.level)


class Failure(models.Model):
    class Kind(Status):
        ROW = "row", "bad", "Failed"
        CHUNK = "chunk", "bad", "Failed with its chunk"
        SKIPPED = "skipped", "off", "Skipped"
        UNMATCHED = "unmatched", "off", "Left alone"

    FAILED = (Kind.ROW, Kind.CHUNK)
    """The kinds that a retry tries again."""

    run = models.ForeignKey("Run", models.CASCADE, related_name="failures")
    chunk = models.ForeignKey("Chunk", models.SET_NULL, null=True, related_name="failures")
    kind = models.CharField(max_length=10, choices=Kind)
    key = models.TextField()
    label = models.TextField("id", help_text="The key as the user knows it.")
    error = models.TextField()

    class Meta:
        ordering = ["pk"]
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.label

    @property
    def status(self) -> Kind:
        return self.Kind(self.kind)
