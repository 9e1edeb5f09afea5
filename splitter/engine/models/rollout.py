"""What a run keeps of how it was started: its inputs, and the job that a rehearsal looks at."""

from django.db import models


class RunInput(models.Model):
    run = models.ForeignKey("Run", models.CASCADE, related_name="stored_inputs", db_index=False)
    name = models.CharField(max_length=60)
    type = models.CharField(max_length=12)
    texts = models.JSONField(null=True, help_text="A long list is removed when its run is purged.")
    shown = models.TextField()

    class Meta:
        ordering = ["pk"]
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="one_value_an_input")]

    def __str__(self) -> str:
        return f"{self.name} = {self.shown}"


class Look(models.Model):
    """Ties a count or a rehearsal to the job that may be started from it, with its inputs."""

    run = models.OneToOneField("Run", models.CASCADE, primary_key=True, related_name="+")
    job = models.ForeignKey("Job", models.CASCADE, related_name="+")
    revision = models.PositiveIntegerField()
    start_key = models.CharField(
        max_length=50, help_text="A count and the rehearsals that follow it start one run."
    )

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"A look at {self.job}"
