"""Keeps at least one active user who can manage the others."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db import transaction

from console.kit import sql

BACKEND = "django.contrib.auth.backends.ModelBackend"
OBJECTION = "That would leave no active administrator. Make another user one first."


@transaction.atomic
def objection_to(change: Callable[[], object]) -> str:
    """Makes a change on trial, and objects if it takes away the last administrator."""
    sql.lock("administrators")  # Or two of them could deactivate each other at once.
    administrators = User.objects.with_perm("auth.change_user", backend=BACKEND)
    had_one = administrators.exists()
    with transaction.atomic():
        change()
        has_one = administrators.exists()
        transaction.set_rollback(True)
    return OBJECTION if had_one and not has_one else ""


class KeepsAnAdministrator(forms.ModelForm[Any]):
    def _post_clean(self) -> None:
        super()._post_clean()  # type: ignore[misc]
        if self.instance.pk and not self.errors and (objection := objection_to(self.save)):
            self.add_error(None, objection)
