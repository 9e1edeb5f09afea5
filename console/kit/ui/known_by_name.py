"""Screens of what jobs and links refer to by its name, so that no foreign key protects it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from django.db.models import Model
from django.http import HttpRequest
from django.utils.text import capfirst

from console.kit.names import require_a_tick
from console.kit.refusal import quote, some
from console.kit.ui.screens import Screen

F = TypeVar("F")


class KnownByNameScreen(Screen):
    """It says what a deletion would break, and asks before a new name does so."""

    def referrers(self, row: Any) -> Iterable[Model]:
        """Finds what holds the row's stored name."""
        return []

    def effects_of_deleting(self, rows: Any) -> Iterator[str]:
        return filter(None, (_breakage(row, self.referrers(row)) for row in rows))

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return asks_before_renaming(
            super().get_form(request, *args, **kwargs), request, self.referrers
        )


def asks_before_renaming(
    form: type[F], request: HttpRequest, referrers: Callable[[Any], Iterable[Model]]
) -> type[F]:
    class AsksBeforeRenaming(form):  # type: ignore[misc, valid-type]
        def clean_name(self) -> str:
            # The instance gets the typed values only after the fields have been cleaned.
            stored, typed = self.instance, self.cleaned_data["name"]
            is_renamed = stored.pk and typed != stored.name
            if is_renamed and (problem := _breakage(stored, referrers(stored))):
                require_a_tick(request.POST, f"rename {stored.name}", problem, "Rename it")
            return typed

    return AsksBeforeRenaming


def _breakage(row: Any, referrers: Iterable[Model]) -> str:
    names = [f"the {each._meta.verbose_name} {quote(each)}" for each in referrers]
    if not names:
        return ""
    return f"{capfirst(some(names))} would no longer find {quote(row.name)}."
