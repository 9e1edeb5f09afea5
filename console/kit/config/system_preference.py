"""System preferences. An app declares its own in `preferences.py`."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django import forms
from django.db.models import Q, QuerySet

from console.kit.forms import clean_value
from console.kit.models import PreferenceValue
from console.kit.refusal import Refusal, unknown

T = TypeVar("T")

registry: dict[str, "Preference[Any]"] = {}


@dataclass(frozen=True)
class Preference(Generic[T]):
    name: str
    area: str
    field: forms.Field
    default: T
    help: str
    adviser: str = ""
    """The URL name of a screen that helps to choose its value."""

    def __post_init__(self) -> None:
        registry[self.name] = self

    def get(self) -> T:
        """Reads the value.

        It is read on every use, so that a change reaches all servers at once.
        """
        return self.resolve(PreferenceValue.objects.filter(name=self.name).first())[0]

    def set_to(self, value: T) -> QuerySet[PreferenceValue]:
        """Gives a query that finds a row if either of the preference's stored values is
        this one.
        """
        either = Q(application=value) | Q(override=value)
        return PreferenceValue.objects.filter(either, name=self.name)

    def resolve(self, stored: PreferenceValue | None) -> tuple[T, str]:
        """Gives the effective value and its origin."""
        for origin in ("override", "application"):
            if (value := getattr(stored, origin, None)) is not None:
                return value, origin
        return self.default, "default"

    def set(self, value: object) -> None:
        """Sets the application's value. The empty text returns to the default."""
        self._store(application=None if value == "" else self.clean(value))

    def override(self, value: object) -> None:
        self._store(override=self.clean(value))

    def remove_override(self) -> None:
        self._store(override=None)

    def clean(self, value: object) -> T:
        try:
            return clean_value(self.field, value)
        except forms.ValidationError as error:
            raise Refusal(f"{self.name}: {' '.join(error.messages)}", self.name) from error

    def _store(self, **values: object) -> None:
        PreferenceValue.objects.update_or_create(name=self.name, defaults=values)


def find(name: str) -> Preference[Any]:
    if name not in registry:
        raise unknown("preference", name, registry)
    return registry[name]
