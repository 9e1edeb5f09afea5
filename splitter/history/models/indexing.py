from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models
from django.db.models.functions import Now

from console.kit.ui.status import badge
from splitter.engine.models import Run
from splitter.history.models.orders import LiveOrder


class Staged(models.Model):
    """Awaiting archive. It counts only while the order still has this version."""

    # No constraint: checking it for each row would cost more than the write.
    order = models.OneToOneField(
        LiveOrder, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="staged"
    )
    version = models.IntegerField()
    index_name = models.TextField()
    run_id = models.BigIntegerField(null=True)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Order {self.order_id} in {self.index_name}"


class Entry(models.Model):
    """An order in the built-in index."""

    order_id = models.BigIntegerField(primary_key=True)
    order_date = models.DateTimeField()
    version = models.IntegerField()
    index_name = models.TextField()
    enterprise = models.TextField()
    words = SearchVectorField()

    class Meta:
        default_permissions = []
        indexes = [GinIndex(fields=["words"], name="order_words")]

    def __str__(self) -> str:
        return f"Order {self.order_id} in {self.index_name}"


class SavedIndex(models.Model):
    """An index that a sync has written to. It outlives the criteria that named it."""

    name = models.TextField(primary_key=True)

    class Meta:
        ordering = ["name"]
        default_permissions = []

    def __str__(self) -> str:
        return self.name


class IndexException(models.Model):
    """An order that the index refused. It goes once the order is staged or changed."""

    order = models.OneToOneField(LiveOrder, models.CASCADE, related_name="exception")
    index_name = models.TextField("index")
    reason = models.TextField()
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    epoch = models.PositiveIntegerField(help_text="The run's, when it failed.")
    failed_at = models.DateTimeField("failed", db_default=Now())
    waived = models.BooleanField(default=False)

    class Meta:
        verbose_name = "exception"
        ordering = ["-pk"]
        default_permissions = ["view"]
        permissions = [("waive_exception", "Can waive exceptions")]

    def __str__(self) -> str:
        return f"Order {self.order} of {self.order.enterprise}"

    @property
    def badge(self) -> str:
        return badge("Waived", "off") if self.waived else badge("Open", "bad")
