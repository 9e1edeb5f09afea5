from typing import Any

from auditlog.registry import auditlog
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models import F, Func, OuterRef, Q, Subquery
from django.db.models.functions import Cast, Coalesce
from django.urls import reverse

from loyalty.models.program import Partner, Program
from splitter.engine.models import Attempt


class BlockQuerySet(models.QuerySet["PointBlock"]):
    def with_balance(self) -> "BlockQuerySet":
        """Adds each block's balance in one statement, so that a synchronisation is seen whole or
        not at all.
        """
        records = SystemRecord.objects.filter(block=OuterRef("pk"))
        pending = Subquery(records.values(sum=Func("used", function="sum")))
        return self.annotate(
            awarded=F("used") + Cast(Coalesce(pending, 0), models.BigIntegerField()),
            remaining=F("points") - F("awarded"),
        )

    def lock(self) -> None:
        """Locks the blocks.

        Lock order: task, members, blocks, each by id. A block's lock covers its records.
        """
        list(self.select_for_update(no_key=True).order_by("pk").values_list("pk"))


class PointBlock(models.Model):
    name = models.CharField(max_length=100, unique=True, help_text="Files and exports use it.")
    program = models.ForeignKey(
        Program, models.PROTECT, related_name="blocks", help_text="Whose members it pays."
    )
    partner = models.ForeignKey(
        Partner,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="blocks",
        help_text="Whose accruals it pays. Default: the host's.",
    )
    points = models.BigIntegerField(
        validators=[MinValueValidator(1), MaxValueValidator(10**15)],
        help_text="Its size. Raise it to top the block up.",
    )
    sequence = models.PositiveIntegerField(
        default=1,
        help_text="Lower is drawn on first. Among equals, the first to end. Default: 1.",
    )
    start_date = models.DateField(
        null=True, blank=True, help_text="It pays accruals dated from this day. Default: any."
    )
    end_date = models.DateField(
        null=True, blank=True, help_text="It pays accruals dated up to this day. Default: any."
    )
    active = models.BooleanField(
        default=True, help_text="When off it pays nothing, but takes reversals. Default: on."
    )
    low_percent = models.PositiveSmallIntegerField(
        "low at percent",
        default=10,
        validators=[MaxValueValidator(100)],
        help_text="Notifies when less than this share is left. 0 never does. Default: 10.",
    )
    used = models.BigIntegerField(default=0, editable=False)

    objects = BlockQuerySet.as_manager()
    awarded: int
    remaining: int

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(
                condition=Q(used__gte=0, used__lte=F("points")), name="block_never_overdrawn"
            ),
            models.CheckConstraint(
                condition=Q(start_date=None) | Q(end_date=None) | Q(start_date__lte=F("end_date")),
                name="block_starts_before_it_ends",
                violation_error_message="The end date is before the start date.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            # `used` may have grown since this row was loaded.
            edited = [
                each.name for each in self._meta.fields if each.editable and each.name != "id"
            ]
            kwargs.setdefault("update_fields", edited)
        super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        return reverse("admin:loyalty_pointblock_change", args=[self.pk])

    @transaction.atomic
    def clean(self) -> None:
        if not self.pk:
            return
        # Held until the form or file is saved. All of them, as a file names them in any order.
        PointBlock.objects.all().lock()
        stored = PointBlock.objects.with_balance().get(pk=self.pk)
        if self.points is not None and self.points < stored.awarded:
            raise ValidationError({"points": f"It has already awarded {stored.awarded:,} points."})
        moved = (self.program_id, self.partner_id) != (stored.program_id, stored.partner_id)
        if moved and self.entries.exists():
            raise ValidationError("It has made awards, so its program and partner cannot change.")

    def is_low_at(self, remaining: int) -> bool:
        return remaining * 100 < self.low_percent * self.points


class SystemRecord(models.Model):
    """Awards that one process has made from a block, and not yet added to it."""

    block = models.ForeignKey(PointBlock, models.PROTECT, related_name="+", db_index=False)
    attempt = models.ForeignKey(Attempt, models.PROTECT, related_name="+")
    used = models.PositiveBigIntegerField()
    count = models.PositiveIntegerField()

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(fields=["block", "attempt"], name="one_record_a_process")
        ]

    def __str__(self) -> str:
        return f"{self.used:,} points pending"


auditlog.register(PointBlock, exclude_fields=["used"])
