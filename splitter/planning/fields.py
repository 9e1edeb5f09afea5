"""Form fields that take both a screen's text and a configuration file's tables."""

from collections.abc import Callable
from typing import Any

from django import forms

from console.kit.files.export import plain
from console.kit.forms import ListField, PairsField, as_validation_error
from console.kit.refusal import quote, unknown
from splitter.planning.models.providers import MAX_DECIMALS
from splitter.planning.rules import notation


class NameField(forms.ChoiceField):
    def __init__(self, what: str, names: Callable[[], list[str]], **options: Any) -> None:
        blank = ("", "Choose one" if options.get("required", True) else "None")
        super().__init__(choices=lambda: [blank, *((each, each) for each in names())], **options)
        self.what, self.names = what, names

    @as_validation_error()
    def validate(self, value: str) -> None:
        if value and value not in self.names():
            raise unknown(self.what, value, self.names())
        super().validate(value)


class TermsField(PairsField):
    def prepare_value(self, value: Any) -> Any:
        return notation.spell(self.to_python(value)) if isinstance(value, dict) else value

    def to_python(self, value: Any) -> dict[str, Any]:
        with as_validation_error():
            return notation.parse(value)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return str(self.prepare_value(initial or {})).split() != str(data or "").split()


class KeysField(ListField):
    """Lines, because a stored table would lose its order."""

    def to_python(self, value: Any) -> list[str]:
        if isinstance(value, dict):
            value = [f"{name}: {plain(weight)}" for name, weight in value.items()]
        return super().to_python(value)


class KeyFiguresField(PairsField):
    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return "\n".join(f"{each['name']}: {each['decimals']}" for each in value)
        return value

    def to_python(self, value: Any) -> Any:
        if isinstance(value, str):
            lines = [line.partition(":") for line in value.splitlines() if line.strip()]
            value = [{"name": name, "decimals": n.strip() or 2} for name, _, n in lines]
        return [
            self._figure(each) for each in (value if isinstance(value, list) else [value]) if each
        ]

    def _figure(self, given: Any) -> dict[str, Any]:
        entry = {"decimals": 2} | (given if isinstance(given, dict) else {"name": given})
        if entry.keys() != {"name", "decimals"} or not isinstance(entry["name"], str):
            raise forms.ValidationError('Write each as { name = "amount", decimals = 2 }.')
        name, decimals = entry["name"].strip(), str(entry["decimals"])
        if decimals not in map(str, range(MAX_DECIMALS + 1)):
            raise forms.ValidationError(f"{quote(name)} must have 0 to {MAX_DECIMALS} decimals.")
        return {"name": name, "decimals": int(decimals)}
