import hashlib
import secrets
from datetime import timedelta
from typing import Any

from auditlog.registry import auditlog
from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now


def _digest(secret: str) -> str:
    # Fast on purpose: unlike a password, 256 random bits cannot be guessed.
    return hashlib.sha256(secret.encode()).hexdigest()


class TokenManager(models.Manager["Token"]):
    def visible_to(self, user: Any) -> models.QuerySet["Token"]:
        return self.all() if user.has_perm("auth.change_user") else self.filter(user=user)

    def issue(self, user: User, name: str) -> str:
        """Returns the secret, which is stored nowhere."""
        secret = f"ls_{secrets.token_urlsafe(32)}"
        self.create(user=user, name=name, digest=_digest(secret), prefix=secret[:8])
        return secret

    def authenticate(self, secret: str) -> User | None:
        valid = self.filter(digest=_digest(secret), revoked=False, user__is_active=True)
        if token := valid.select_related("user").first():
            stale = Q(used_at=None) | Q(used_at__lt=Now() - timedelta(minutes=1))
            self.filter(stale, pk=token.pk).update(used_at=Now())
            return token.user
        return None


class Token(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    name = models.CharField(max_length=100, help_text="What will use it, such as “Prometheus”.")
    prefix = models.CharField("begins with", max_length=8)
    digest = models.CharField(max_length=64, unique=True)
    revoked = models.BooleanField(default=False)
    created_at = models.DateTimeField("created", db_default=Now())
    used_at = models.DateTimeField("last used", null=True)

    objects = TokenManager()

    class Meta:
        verbose_name = "API token"
        ordering = ["-pk"]
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.name


auditlog.register(Token, include_fields=["user", "name", "revoked"])
