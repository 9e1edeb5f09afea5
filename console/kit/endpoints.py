"""What the API's operations share. An app lists its own in `api.py`, on a `router`."""

from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from ninja import Header, Schema
from ninja.security import HttpBearer
from pydantic import BeforeValidator, ConfigDict

from console.kit.audit import act_as
from console.kit.models import Token


class Bearer(HttpBearer):
    """Checked before the body is read, so a caller without the permissions learns nothing."""

    def __init__(self, *permissions: str) -> None:
        super().__init__()
        self.permissions = permissions

    def authenticate(self, request: HttpRequest, token: str) -> Any:
        if user := Token.objects.authenticate(token):
            if not user.has_perms(self.permissions):
                raise PermissionDenied(f"This needs the permission {', '.join(self.permissions)}.")
            request.user = user
            act_as(user)
        return user


class Input(Schema):
    """A misspelt key is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")


def _iso_8601(value: object) -> datetime:
    if isinstance(value, str):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    raise ValueError("write it as ISO 8601 text, such as 2026-03-01 or 2026-03-01T09:00Z")


Moment = Annotated[datetime, BeforeValidator(_iso_8601)]
"""By itself, pydantic takes 20260301 for seconds since 1970."""

IdempotencyKey = Annotated[
    str,
    Header(
        alias="Idempotency-Key",
        max_length=200,
        description="A request that repeats a key starts nothing, and gets the first one's answer.",
    ),
]


def scoped(request: HttpRequest, key: str) -> str:
    """One caller's key never meets another's."""
    return key and f"api {request.user.pk} {sha256(f'{request.path} {key}'.encode()).hexdigest()}"
