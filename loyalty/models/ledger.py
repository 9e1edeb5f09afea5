from typing import Any

from django.db import models
from django.db.models import Case, Exists, F, Func, OuterRef, Q, Subquery, When
from django.db.models.functions import Cast, Coalesce, Now
from django.urls import reverse
from django.utils import timezone

from console.kit.ui.status import Status
from loyalty.models.block import PointBlock
from loyalty.models.program import Partner, Program
from splitter.engine.models import Step

MOST_POINTS = 10**12
# Checking a reference costs as much as writing the row. What these refer to is never deleted, but
# for a member who has no transactions: see `rejections.discard`.
UNCHECKED: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False}
# For the same reason, a trigger on what these refer to refuses to delete one that is in use.
GUARDED: dict[str, Any] = {"on_delete": models.PROTECT, "db_constraint": False}


class MemberQuerySet(models.QuerySet["Member"]):
    def enrolled(self) -> "MemberQuerySet":
        """Leaves out the ids that only redemptions and refunds have named, perhaps by mistake."""
        accruals = Transaction.objects.filter(member=OuterRef("pk"), type=Transaction.Type.ACCRUAL)
        return self.filter(Q(registered=True) | Q(balance__gt=0) | Exists(accruals))

    def with_valid_points(self) -> "MemberQuerySet":
        """Adds the balance as users see it: without what has expired since the job last ran."""
        today = timezone.localdate()
        past = Entry.objects.filter(member=OuterRef("pk"), expires__lt=today)
        total = Subquery(past.values(sum=Func("points", function="sum")))
        lapsed = Case(
            When(next_expiry__lt=today, then=Cast(Coalesce(total, 0), models.BigIntegerField())),
            default=0,
            output_field=models.BigIntegerField(),
        )
        return self.annotate(valid_points=F("balance") - lapsed)


class Member(models.Model):
    key = models.CharField("id", max_length=255)
    name = models.CharField(max_length=255, blank=True, db_default="")
    program = models.ForeignKey(Program, related_name="members", db_index=False, **GUARDED)
    balance = models.PositiveBigIntegerField(db_default=0)
    next_expiry = models.DateField(null=True, help_text="No points of theirs expire before it.")
    registered = models.BooleanField(db_default=False, help_text="A file of members named them.")

    objects = MemberQuerySet.as_manager()
    valid_points: int

    class Meta:
        default_permissions = ["view", "change"]
        # A unique field would bring a second index, for searches by prefix.
        constraints = [models.UniqueConstraint(fields=["key"], name="one_member_an_id")]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("member_statement", args=[self.pk])


class Transaction(models.Model):
    class Type(models.TextChoices):
        ACCRUAL = "accrual"
        REDEMPTION = "redemption"
        REVERSAL = "reversal"
        RETURN = "return"

    class State(Status):
        PENDING = "pending", "idle", "Pending"
        PROCESSED = "processed", "good", "Processed"
        REJECTED = "rejected", "bad", "Rejected"

    key = models.CharField("id", max_length=255)
    partner = models.ForeignKey(
        Partner, null=True, related_name="transactions", db_index=False, **GUARDED
    )
    member = models.ForeignKey(Member, related_name="transactions", **UNCHECKED)
    type = models.CharField(max_length=10, choices=Type)
    points = models.PositiveBigIntegerField(null=True)
    amount = models.DecimalField(max_digits=19, decimal_places=6, null=True)
    rate = models.DecimalField(
        max_digits=12, decimal_places=6, null=True, help_text="The program's, when it was received."
    )
    points_left = models.PositiveBigIntegerField(null=True, help_text="Once some is refunded.")
    amount_left = models.DecimalField(max_digits=25, decimal_places=6, null=True)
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


class Loan(models.Model):
    """Points that a refund took from one last day, because those of its own had been spent.

    If the spending is reversed too, they go back to the day from which they were taken.
    """

    member = models.ForeignKey(Member, related_name="+", **UNCHECKED)
    position = models.PositiveIntegerField(help_text="The member's entries before the refund.")
    borrower = models.DateField(null=True, help_text="The last day of the refunded accrual.")
    lender = models.DateField(null=True, help_text="The last day of the points that paid.")
    points = models.PositiveBigIntegerField()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.points:,} points lent"
