from django.db import models


class Interval(models.Model):
    """One turn of the agent on one node."""

    node = models.CharField(max_length=100)
    ended = models.DateTimeField(db_index=True)
    seconds = models.FloatField()
    goal = models.PositiveIntegerField()
    deadline = models.PositiveIntegerField()
    late = models.PositiveIntegerField()
    failed = models.PositiveIntegerField("failed actions")
    merged = models.PositiveIntegerField(db_default=1, help_text="How many ran as one.")
    backlog = models.BooleanField("left a backlog")

    class Meta:
        verbose_name = "agent interval"
        ordering = ["-pk"]
        default_permissions = ["view"]

    def __str__(self) -> str:
        return f"Interval {self.pk} on {self.node}"
