from auditlog.registry import auditlog
from django.contrib.auth.models import Group, User
from django.db import models


class LoadedDemo(models.Model):
    """Marks an area's sample as loaded, so that it does not return once the user deletes it."""

    module = models.CharField(max_length=100, primary_key=True)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.module


auditlog.register(
    User,
    exclude_fields=["last_login"],
    mask_fields=["password"],
    mask_callable="console.kit.audit.conceal",
    m2m_fields={"groups", "user_permissions"},
)
auditlog.register(Group, m2m_fields={"permissions"})
