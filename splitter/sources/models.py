from django.db import models

from splitter.engine.models import Run


class Footprint(models.Model):
    """What a run has cost its source so far."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    epoch = models.PositiveIntegerField()
    looked_at = models.DateTimeField()
    position = models.BigIntegerField(help_text="Of the source's WAL, when it was last looked at.")
    wal_bytes = models.BigIntegerField(default=0)
    bytes_before = models.BigIntegerField(help_text="Of the changed tables, with their indexes.")
    bytes_now = models.BigIntegerField()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"The footprint of run {self.run_id}"

    @property
    def growth(self) -> int:
        return max(self.bytes_now - self.bytes_before, 0)


class ReplicaTarget(models.Model):
    """A position of a source's primary, which a run waits for a replica to reach."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    source = models.TextField(default="")
    replica = models.TextField()
    epoch = models.PositiveIntegerField()
    primary_started_at = models.DateTimeField()
    has_slot = models.BooleanField()
    position = models.BigIntegerField()
    since = models.DateTimeField(help_text="By the source's clock.")

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(fields=["run", "source", "replica"], name="one_replica_target")
        ]

    def __str__(self) -> str:
        return self.replica
