from django.db import models
from django.db.models import Q
from django.urls import reverse

from console.kit.refusal import unknown
from console.kit.ui.status import Status

MAX_CODE = 100


class Enterprise(models.Model):
    """A code that an import has used. Finding these among the orders would read them all."""

    code = models.CharField(max_length=MAX_CODE, primary_key=True)
    has_old_documents = models.BooleanField(
        db_default=False,
        help_text="Whether a search server may hold its orders without today's words.",
    )

    class Meta:
        ordering = ["code"]
        default_permissions = []

    def __str__(self) -> str:
        return self.code

    @classmethod
    def codes(cls) -> list[str]:
        return list(cls.objects.values_list("code", flat=True))

    @classmethod
    def require(cls, code: str) -> None:
        if code not in (codes := cls.codes()):
            raise unknown("enterprise", code, codes, "enterprise")


class Heading(models.Model):
    """How the first file spelled a column. Documents hold it under its folded name."""

    key = models.TextField(unique=True)
    name = models.TextField()

    class Meta:
        ordering = ["pk"]
        default_permissions = []

    def __str__(self) -> str:
        return self.name

    @classmethod
    def names(cls) -> dict[str, str]:
        return dict(cls.objects.values_list("key", "name"))


class OrderFields(models.Model):
    key = models.TextField("id")
    enterprise = models.TextField()
    order_date = models.DateTimeField()
    colony = models.TextField(db_default="")
    draft = models.BooleanField(db_default=False)
    document = models.JSONField()
    version = models.IntegerField(db_default=1, help_text="Goes up when an import changes it.")

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key


class LiveOrder(OrderFields):
    """An order in history, staged or not."""

    class Meta:
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["key", "enterprise"], name="one_live_order")]
        indexes = [
            models.Index(fields=["enterprise", "order_date"], name="live_order_date"),
            models.Index(fields=["enterprise"], condition=Q(version__gt=1), name="changed_order"),
        ]


class ArchivedOrder(OrderFields):
    id = models.BigIntegerField(primary_key=True, help_text="The one that it had in history.")
    index_name = models.TextField()
    archived_at = models.DateTimeField()

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(fields=["key", "enterprise"], name="one_archived_order")
        ]
        indexes = [models.Index(fields=["enterprise", "order_date"], name="archived_order_date")]


class Order(OrderFields):
    """A view of history and archive together."""

    class State(Status):
        HISTORY = "history", "idle", "History"
        STAGED = "staged", "busy", "Staged"
        ARCHIVED = "archived", "good", "Archived"

    state = models.TextField(choices=State)
    index_name = models.TextField("index", help_text="Empty until it is staged.")
    archived_at = models.DateTimeField("archived", null=True)

    class Meta:
        managed = False
        default_permissions = ["view"]

    def get_absolute_url(self) -> str:
        return reverse("order", args=[self.pk])

    @property
    def status(self) -> State:
        return self.State(self.state)

    def contents(self, names: dict[str, str]) -> dict[str, str]:
        """Gives the document under its own headings, which come from `Heading.names`."""
        return {name: self.document[key] for key, name in names.items() if key in self.document}
