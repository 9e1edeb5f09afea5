from auditlog.registry import auditlog
from django.db import models

from splitter.records.models import ObjectType


class Person(models.Model):
    key = models.CharField("id", max_length=255, unique=True, help_text="Rules and files use it.")
    name = models.CharField(max_length=255, blank=True, help_text="Default: none.")
    max_load = models.PositiveIntegerField(
        "maximum load",
        null=True,
        blank=True,
        help_text="The most records, of all types, that runs give this person. Default: no limit.",
    )
    skills = models.JSONField(
        default=dict,
        blank=True,
        help_text="One to a line, such as “Language: German; French”. Default: none.",
    )

    class Meta:
        verbose_name_plural = "people"
        ordering = ["key"]

    def __str__(self) -> str:
        return self.key


class DefaultOwner(models.Model):
    object_type = models.OneToOneField(ObjectType, models.CASCADE, related_name="default_owner")
    person = models.ForeignKey(Person, models.PROTECT)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Default owner of {self.object_type}"


auditlog.register(Person)
auditlog.register(DefaultOwner)
