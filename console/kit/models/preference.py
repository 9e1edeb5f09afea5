from auditlog.registry import auditlog
from django.db import models


class PreferenceValue(models.Model):
    """What has been set for a preference. Its type, limits and default are declared in code."""

    name = models.CharField(max_length=100, unique=True)
    application = models.JSONField(null=True)
    override = models.JSONField(null=True)

    class Meta:
        verbose_name = "system preference"
        default_permissions = ["view", "change"]

    def __str__(self) -> str:
        return self.name


auditlog.register(PreferenceValue)
