from collections.abc import Iterable
from typing import Any

from django import forms
from django.conf import settings

from console.kit.files.survey import Type
from console.kit.files.table import MAX_FILE
from console.kit.files.text import MEGABYTE, fold, require_size
from console.kit.forms import PairsField, as_validation_error, bind
from console.kit.refusal import Refusal
from splitter.imports.fields import Field
from splitter.imports.kind_registry import Kind, own_options
from splitter.imports.options import Options

MOST_SUGGESTED = 200
AUTOMATIC = ("", "Work it out from the file")


class UploadForm(forms.Form):
    kind = forms.ChoiceField(label="The file holds", help_text="What each of its rows is.")
    file = forms.FileField(
        max_length=255,
        help_text=f"Excel or CSV, up to {MAX_FILE // MEGABYTE} MB. You see a preview first.",
    )

    def __init__(self, kinds: list[Kind], *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["kind"].choices = [(each.name, each.label) for each in kinds]  # type: ignore[attr-defined]

    def clean_file(self) -> Any:
        with as_validation_error():
            require_size(self.cleaned_data["file"].size, MAX_FILE)
        return self.cleaned_data["file"]


class ReadingForm(forms.Form):
    date_order = forms.ChoiceField(
        required=False,
        choices=[AUTOMATIC, ("dmy", "Day first: 3 April"), ("mdy", "Month first: March 4")],
        help_text="How to read 03/04/2026. Default: as the file's other dates prove.",
    )
    decimal = forms.ChoiceField(
        required=False,
        choices=[AUTOMATIC, ("point", "Point: 1,234.5"), ("comma", "Comma: 1.234,5")],
        help_text="The mark before the fraction. Default: as the file's numbers prove.",
    )
    time_zone = forms.CharField(
        required=False, help_text=f"Of times that name none. Default: {settings.TIME_ZONE}."
    )
    sheet = forms.CharField(required=False, help_text="Default: the only one with such data.")
    header_line = forms.IntegerField(
        required=False, min_value=1, help_text="Default: the first line that looks like a header."
    )
    skip_bad_rows = forms.BooleanField(
        required=False,
        help_text="Import the rest, and list the bad rows. Default: one bad row stops it all.",
    )

    def options(self, **more: Any) -> Options:
        self.is_valid()
        given = getattr(self, "cleaned_data", {})
        return Options(**{name: value for name, value in given.items() if value}, **more)


class OptionsForm(ReadingForm):
    """All the options, for where there is no file yet to choose columns from."""

    map = PairsField(required=False, help_text="“field: column”, one to a line. Default: by name.")
    set = PairsField(required=False, help_text="“field: value” for every row. Default: none.")
    type = PairsField(required=False, help_text="“column: text”. Default: as the values show.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields.update(own_options())


def read_options(given: object) -> Options:
    if not isinstance(given, dict):
        raise Refusal("The options are not a JSON object.", "options")
    return bind(OptionsForm, given, "option").options()


class MappingForm(forms.Form):
    """For each field, a column or one value. For each other column, a type."""

    def __init__(self, kind: Kind, headings: list[str], data: dict[str, Any]) -> None:
        super().__init__({}, use_required_attribute=False)
        self.kind, self.headings = kind, headings
        by_name = {fold(heading): heading for heading in headings}
        columns = [("", "No column"), *((heading, heading) for heading in headings)]
        self.data = dict(data)
        for field in kind.fields:
            name = field.name
            self.fields[f"map-{name}"] = forms.ChoiceField(required=False, choices=columns)
            self.fields[f"set-{name}"] = forms.CharField(required=False)
            self.fields[f"map-{name}"].widget.attrs["aria-label"] = f"Column for {name}"
            self.fields[f"set-{name}"].widget.attrs |= {
                "aria-label": f"One value for {name}",
                "placeholder": "Or one value",
                "list": f"names-{name}",
            }
            if data.get(f"map-{name}") not in headings:
                guess = "" if data.get(f"set-{name}") else by_name.get(fold(name), "")
                self.data[f"map-{name}"] = guess
        for heading in headings if kind.typed_by else []:
            types = [("", "Automatic"), *((each.value, each.capitalize()) for each in Type)]
            self.fields[f"type-{heading}"] = forms.ChoiceField(required=False, choices=types)
            self.fields[f"type-{heading}"].widget.attrs["aria-label"] = f"Type of {heading}"

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        return [
            (each, self[f"map-{each.name}"], self[f"set-{each.name}"], _suggestions(each))
            for each in self.kind.fields
        ]

    def type_of(self, heading: str) -> forms.BoundField | None:
        return self[f"type-{heading}"] if f"type-{heading}" in self.fields else None

    def choices(self) -> dict[str, dict[str, str]]:
        self.is_valid()
        chosen: dict[str, dict[str, str]] = {"map": {}, "set": {}, "type": {}}
        for name, value in self.cleaned_data.items():
            if value:
                option, _, key = name.partition("-")
                chosen[option][key] = value
        chosen["map"] = {
            key: each for key, each in chosen["map"].items() if key not in chosen["set"]
        }
        mapped = chosen["map"].values()
        chosen["type"] = {key: each for key, each in chosen["type"].items() if key not in mapped}
        return chosen


def _suggestions(field: Field) -> Iterable[str]:
    if not field.names:
        return []
    return field.names._default_manager.values_list("name", flat=True)[:MOST_SUGGESTED]
