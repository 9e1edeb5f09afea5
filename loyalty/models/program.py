from decimal import Decimal
from typing import Any

from auditlog.registry import auditlog
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver

from loyalty.preferences import CREATE_EXPIRY_JOB
from splitter.engine.models import Job

EXPIRY = "loyalty_expiry"
EXPIRY_JOB = "Expire loyalty points"


class Program(models.Model):
    name = models.CharField(max_length=100, unique=True, help_text="Files and the API use it.")
    points_per_unit = models.DecimalField(
        max_digits=12,
        decimal_places=6,
        default=Decimal(1),
        validators=[MinValueValidator(Decimal(0))],
        help_text="What one unit of an amount earns. The result is rounded down. A change applies "
        "to transactions received after it. Default: 1.",
    )
    expiry_months = models.PositiveSmallIntegerField(
        "months until points expire",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(1200)],
        help_text="Counted from the accrual's date. A change applies to transactions received "
        "after it. Default: points never expire.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not Program.objects.exists():
            # After the commit, because the file that holds this program may bring its own job.
            transaction.on_commit(_schedule_expiry)
        super().save(*args, **kwargs)


def _schedule_expiry() -> None:
    if CREATE_EXPIRY_JOB.get() and not Job.objects.filter(component=EXPIRY).exists():
        nightly = {"component": EXPIRY, "schedule": "15 3 * * *"}
        Job.objects.get_or_create(name=EXPIRY_JOB, defaults=nightly)


@receiver(post_delete, sender=Job)
def _remember_deletion(instance: Job, **_: Any) -> None:
    if instance.component == EXPIRY:
        CREATE_EXPIRY_JOB.set(False)


class Partner(models.Model):
    name = models.CharField(
        max_length=100,
        unique=True,
        help_text="Files and the API use it. Its accruals draw only on its own blocks.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


auditlog.register(Program)
auditlog.register(Partner)
