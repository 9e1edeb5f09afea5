from django.db import models
from django.db.models.functions import Now

from console.kit.ui.status import Status
from splitter.engine.models import Run


class Contact(models.Model):
    """What one server last found when it tried one data source. The URL is never stored."""

    class State(Status):
        ASKED = "asked", "busy", "Testing"
        REACHED = "reached", "good", "Reached"
        FAILED = "failed", "bad", "Failed"
        NOT_SET = "not_set", "off", "Not set"

    source = models.TextField()
    server = models.CharField(max_length=100)
    instance = models.UUIDField(help_text="The worker that tested. The next may have another URL.")
    state = models.CharField(max_length=10, choices=State)
    finding = models.TextField(blank=True)
    tested_at = models.DateTimeField("tested")

    class Meta:
        verbose_name = "data source"
        ordering = ["source", "server"]
        default_permissions = ["view"]
        permissions = [
            ("write_sql", "Can write, rehearse and start SQL on data sources"),
            ("test_source", "Can test data sources"),
        ]
        constraints = [models.UniqueConstraint(fields=["source", "server"], name="one_contact")]

    def __str__(self) -> str:
        return f"{self.source} from {self.server}"

    @property
    def status(self) -> State:
        return self.State(self.state)


class Sample(models.Model):
    """A rehearsal's rows, on their way from the worker to whoever asked for them."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    content = models.JSONField()
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"The sample of run {self.run_id}"
