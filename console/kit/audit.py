"""Adds actions to the audit log, which already records changes to registered models."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from auditlog.context import auditlog_value, set_extra_data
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


@contextmanager
def acting(actor: User | None, origin: dict[str, Any] | None) -> Iterator[None]:
    """Names the audit log's actor for a while, in a request or a worker that is someone else's."""
    before = auditlog_value.get(None)
    try:
        with set_extra_data({"actor": actor, "additional_data": origin}):
            yield
    finally:
        # auditlog does not return to an outer context by itself.
        auditlog_value.set(before or {"signal_duid": None})


def as_whoever_did(subject: Model, *actions: str) -> AbstractContextManager[None]:
    """Acts as whoever last did one of these actions to the subject."""
    entries = LogEntry.objects.get_for_object(subject).filter(changes_text__in=actions)
    entry = entries.order_by("pk").last()
    return acting(entry.actor, entry.additional_data) if entry else nullcontext()
