"""Adds actions to the audit log, which already records changes to registered models."""

from typing import Any

from auditlog.context import auditlog_value
from auditlog.middleware import AuditlogMiddleware
from auditlog.models import LogEntry
from django.contrib.auth.models import User
from django.db.models import Model
from django.http import HttpRequest


def log_action(subject: Model, action: str, **changes: tuple[Any, Any]) -> None:
    """Writes an action to the audit log.

    Each keyword names what changed, and gives its value before and after.
    """
    pairs = {name: [str(before), str(after)] for name, (before, after) in changes.items()}
    LogEntry.objects.log_create(
        subject, action=LogEntry.Action.UPDATE, changes=pairs, changes_text=action
    )


def conceal(secret: str) -> str:
    return "(not shown)"


class ActorMiddleware(AuditlogMiddleware):
    """Keeps the user's name in each entry too, so that deleting the user does not erase who."""

    def get_extra_data(self, request: HttpRequest) -> dict[str, Any]:
        data = super().get_extra_data(request)
        return {**data, "additional_data": {"user": str(data["actor"] or "anonymous")}}


def act_as(user: User) -> None:
    """Names the audit log's actor, for a request whose user is known only after the middleware."""
    auditlog_value.get({}).update(actor=user, additional_data={"user": str(user)})


def act_in_the_name_of(name: str) -> None:
    """Names the audit log's actor, for a request's changes that are no user's doing."""
    auditlog_value.get({}).update(actor=None, additional_data={"user": name})
