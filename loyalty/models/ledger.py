from typing import Any

from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Coalesce, Now
from django.urls import reverse

from console.kit.ui.status import Status
from loyalty.models.block import PointBlock
from loyalty.models.program import Partner, Program
from splitter.engine.models import Step

MOST_POINTS = 10**12
# Checking a reference costs as much as writing the row, and what these refer to is never deleted.
UNCHECKED: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False}


class Member(models.Model):
    key = models.CharField("id", max_length=255, unique=True)
    name = models.CharField(max_length=255, blank=True, db_default="")
    program = models.ForeignKey(Program, models.PROTECT, related_name="members", db_index=False)
    balance = models.PositiveBigIntegerField(db_default=0)
    next_expiry = models.DateField(null=True, help_text="No points of theirs expire before it.")

    class Meta:
        default_permissions = ["view", "change"]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("member_statement", args=[self.pk])


class Transaction(models.Model):
    class Type(models.TextChoices):
        ACCRUAL = "accrual"
        REDEMPTION = "redemption"
        REVERSAL = "reversal"

    class State(Status):
        PENDING = "pending", "idle", "Pending"
        PROCESSED = "processed", "good", "Processed"
        REJECTED = "rejected", "bad", "Rejected"

    key = models.CharField("id", max_length=255)
    partner = models.ForeignKey(
        Partner, models.PROTECT, null=True, related_name="transactions", db_index=False
    )
    member = models.ForeignKey(Member, related_name="transactions", **UNCHECKED)
    type = models.CharField(max_length=10, choices=Type)
    points = models.PositiveBigIntegerField(null=True)
    amount = models.DecimalField(max_digits=19, decimal_places=6, null=True)
    date = models.DateTimeField()
    expires = models.DateField(null=True)
    reverses = models.CharField(max_length=255, blank=True, db_default="")
    status = models.CharField(max_length=10, choices=State, db_default=State.PENDING)
    reason = models.TextField(blank=True, db_default="")
    received_at = models.DateTimeField("received", db_default=Now())
    step = models.ForeignKey(Step, null=True, related_name="+", db_index=False, **UNCHECKED)

    class Meta:
        default_permissions = ["view", "add", "delete"]
        permissions = [("retry_transaction", "Can retry rejected transactions")]
        indexes = [
            models.Index(
                fields=["member", "date", "id"], condition=Q(status="pending"), name="to_be_posted"
            ),
            models.Index(fields=["member"], condition=Q(status="rejected"), name="to_be_retried"),
        ]
        constraints = [
            models.UniqueConstraint(F("key"), Coalesce("partner", 0), name="an_id_pays_once"),
            models.UniqueConstraint(
                F("reverses"),
                Coalesce("partner", 0),
                condition=Q(type="reversal", status="processed"),
                name="reversed_once",
            ),
        ]

    def __str__(self) -> str:
        return self.key


class Entry(models.Model):
    """A line of the ledger. A trigger refuses to change or delete one."""

    member = models.ForeignKey(Member, related_name="entries", **UNCHECKED)
    transaction = models.ForeignKey(
        Transaction, null=True, related_name="entries", db_index=False, **UNCHECKED
    )
    type = models.CharField(
        max_length=10, choices=[*Transaction.Type.choices, ("expiry", "Expiry")]
    )
    points = models.BigIntegerField()
    block = models.ForeignKey(
        PointBlock, null=True, related_name="entries", db_index=False, **UNCHECKED
    )
    day = models.DateField("date")
    expires = models.DateField(null=True, help_text="Of the points that it gives or takes.")

    class Meta:
        verbose_name = "ledger entry"
        verbose_name_plural = "ledger entries"
        default_permissions = ["view"]
        indexes = [models.Index(fields=["block", "day"], name="entries_of_a_block")]

    def __str__(self) -> str:
        return f"Entry {self.pk}"
