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


class Identity(models.Model):
    """Who a user is at the provider of single sign-on. Names and addresses may change hands."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="identity_has_one_user")
        ]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


auditlog.register(
    User,
    exclude_fields=["last_login"],
    mask_fields=["password"],
    mask_callable="console.kit.audit.conceal",
    m2m_fields={"groups", "user_permissions"},
)
auditlog.register(Group, m2m_fields={"permissions"})
