from typing import Any

from auditlog.registry import auditlog
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models, transaction
from django.urls import reverse

from console.kit import sql
from console.kit.refusal import Refusal, quote, unknown
from splitter.engine.models import Configuration
from splitter.history.models.orders import MAX_CODE
from splitter.history.rules import batching, months
from splitter.history.rules.scope import Scope


def validate_month(text: str) -> None:
    try:
        months.parse(text, 1)
    except ValueError as error:
        raise ValidationError(str(error)) from error


class SyncCriteria(models.Model):
    name = models.CharField(
        max_length=100, unique=True, help_text="Commands and jobs use it. Required."
    )
    action = models.CharField(
        max_length=10,
        default="Get",
        choices=[("Get", "Get")],
        help_text="What a trigger does. Default: Get, the only action.",
    )
    enterprise_code = models.CharField(
        "EnterpriseCode",
        max_length=MAX_CODE,
        help_text="Whose orders to take, spelled as in the import. Required.",
    )
    colony_id = models.CharField(
        "ColonyId",
        max_length=MAX_CODE,
        blank=True,
        help_text="Take only this colony's orders. Default: blank, for all colonies.",
    )
    sync_from_year = models.CharField(
        "SyncFromYear",
        max_length=20,
        validators=[validate_month],
        help_text="The first month, as yyyyMM. A year alone starts in January. Required.",
    )
    sync_to_year = models.CharField(
        "SyncToYear",
        max_length=20,
        validators=[validate_month],
        help_text="The last month, as yyyyMM. A year alone ends with December. Required.",
    )
    index_name = models.CharField(
        "IndexName",
        max_length=10,
        default="Order",
        choices=[("Order", "Order")],
        help_text="What is indexed. Default: Order, the only kind.",
    )
    save_index_name = models.CharField(
        "SaveIndexName",
        max_length=100,
        validators=[
            RegexValidator(
                r"^[A-Za-z0-9][A-Za-z0-9._-]*\Z",
                "Start with a letter or a digit, and use only those, “.”, “_” and “-”.",
            )
        ],
        help_text="The index to write, such as orders-2011. It is made when needed, with its name "
        "in lower case. Required.",
    )
    batch_size = models.PositiveIntegerField(
        "BatchSize",
        default=500,
        validators=[MinValueValidator(1), MaxValueValidator(batching.MAX_BATCH)],
        help_text="Orders that are indexed and staged together. Default: 500.",
    )
    num_batches_to_buffer = models.PositiveIntegerField(
        "NumBatchesToBuffer",
        default=1000,
        validators=[MinValueValidator(1), MaxValueValidator(batching.MAX_BATCHES)],
        help_text="Batches in a round: a multiple of the batches in one buffer. Default: 1,000.",
    )
    records_to_buffer = models.PositiveIntegerField(
        "Number of Records To Buffer",
        default=50_000,
        validators=[MinValueValidator(1), MaxValueValidator(batching.MAX_BUFFER)],
        help_text="Orders that one query reads: a multiple of BatchSize. Default: 50,000.",
    )
    configuration = models.ForeignKey(
        Configuration,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        verbose_name="load splitter configuration",
        help_text="Says which servers take part. Default: the default one.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "sync criteria"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if problem := self.overlap():
            raise Refusal(problem)
        super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        return reverse("admin:history_synccriteria_change", args=[self.pk])

    def clean_fields(self, exclude: Any = None) -> None:
        """Checks the fields, and also checks together those that are there and right by
        themselves.
        """
        errors: dict[str, Any] = {}
        try:
            super().clean_fields(exclude)
        except ValidationError as error:
            errors = error.update_error_dict({})
        unusable = {*(exclude or ()), *errors}
        if not unusable & {"batch_size", "num_batches_to_buffer", "records_to_buffer"}:
            errors |= self.sizes.problems()
        if not unusable & {"sync_from_year", "sync_to_year"}:
            if self.scope.last < self.scope.first:
                errors["sync_to_year"] = f"It is before SyncFromYear, {self.sync_from_year}."
            elif not unusable & {"enterprise_code", "colony_id"} and (problem := self.overlap()):
                errors["sync_from_year"] = problem
        if errors:
            raise ValidationError(errors)

    @classmethod
    def find(cls, name: str) -> "SyncCriteria":
        everything = {each.name: each for each in cls.objects.select_related("configuration")}
        if name not in everything:
            raise unknown("criteria", name, everything, "criteria")
        return everything[name]

    @property
    def sizes(self) -> batching.Sizes:
        return batching.Sizes(self.batch_size, self.num_batches_to_buffer, self.records_to_buffer)

    @property
    def scope(self) -> Scope:
        first, last = months.parse(self.sync_from_year, 1), months.parse(self.sync_to_year, 12)
        return Scope(self.enterprise_code, self.colony_id, first, last)

    def overlap(self) -> str:
        # Held until the save commits, so the later of two saves at once sees the earlier.
        sql.lock("sync criteria")
        others = SyncCriteria.objects.filter(enterprise_code=self.enterprise_code)
        for other in others.exclude(pk=self.pk):
            if shared := self.scope.shared_months(other.scope):
                return (
                    f"It overlaps with {quote(other)}, which already takes these orders "
                    f"in {months.span(*shared)}."
                )
        return ""


auditlog.register(SyncCriteria)
