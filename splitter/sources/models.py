from django.db import models

from splitter.engine.models import Run


class ReplicaTarget(models.Model):
    """A position of a source's primary, which a run waits for a replica to reach."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    replica = models.TextField()
    epoch = models.PositiveIntegerField()
    primary_started_at = models.DateTimeField()
    has_slot = models.BooleanField()
    position = models.BigIntegerField()
    since = models.DateTimeField(help_text="By the source's clock.")

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(fields=["run", "replica"], name="one_replica_target")
        ]

    def __str__(self) -> str:
        return self.replica
