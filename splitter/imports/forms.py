import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django import forms
from django.conf import settings

from console.kit.files.cells import Type
from console.kit.files.table import MAX_FILE
from console.kit.files.text import MEGABYTE, fold, require_size
from console.kit.forms import ListField, PairsField, as_validation_error, bind
from console.kit.refusal import Refusal
from splitter.imports.fields import Field
from splitter.imports.kind_registry import Kind, own_options
from splitter.imports.options import Options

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


class ChecksTimeZone(forms.Form):
    """For a form that has the field `time_zone`."""

    def clean_time_zone(self) -> str:
        with as_validation_error():
            return Options(time_zone=self.cleaned_data["time_zone"]).time_zone


class ReadingForm(ChecksTimeZone):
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
    encoding = forms.CharField(
        required=False, help_text="Of a CSV file, such as windows-1250. Default: detected."
    )
    sheet = forms.CharField(required=False, help_text="Default: the only one with such data.")
    header_line = forms.IntegerField(
        required=False, min_value=1, help_text="Default: the first line that looks like a header."
    )
    no_header = forms.BooleanField(
        required=False, help_text="The first line is a row like the others. Default: off."
    )
    leave_out = ListField(required=False, help_text="Headings, one to a line. Default: none.")
    skip_bad_rows = forms.BooleanField(
        required=False,
        help_text="Import the rest, and list the bad rows. Default: one bad row stops it all.",
    )

    def clean_encoding(self) -> str:
        with as_validation_error():
            return Options(encoding=self.cleaned_data["encoding"]).encoding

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

    shown_for = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, kind: Kind, headings: list[str] | None, data: dict[str, Any]) -> None:
        """Takes no headings while the file cannot be read, and then keeps what was chosen."""
        super().__init__(dict(data), use_required_attribute=False)
        self.kind = kind
        posted = self.posted_choices(data)
        if headings is None:
            headings = list(dict.fromkeys(posted["map"].values()))
        else:
            self.data["shown_for"] = str(zlib.crc32("\n".join(headings).encode()))  # type: ignore[index]
        self._by_name = {fold(heading): heading for heading in headings}
        self._fields = list(kind.fields)
        if kind.others:
            # A command can name other columns too, and its choices are offered here afterwards.
            known = {field.name for field in kind.fields}
            further = [name for name in posted["map"] | posted["set"] if name not in known]
            self._fields += [Field(name, f"It goes into {kind.others}.") for name in further]
        # “No column” was not chosen against a heading that has only now appeared.
        has_seen = data.get("shown_for", self.data.get("shown_for")) == self.data.get("shown_for")
        for field in self._fields:
            self._add_field(field.name, headings, has_seen)
        for heading in headings if kind.typed_by else []:
            types = [("", "Automatic"), *((each.value, each.capitalize()) for each in Type)]
            self.fields[f"type-{heading}"] = forms.ChoiceField(required=False, choices=types)
            self.fields[f"type-{heading}"].widget.attrs["aria-label"] = f"Type of {heading}"

    @staticmethod
    def posted_choices(data: Mapping[str, Any]) -> dict[str, dict[str, str]]:
        chosen: dict[str, dict[str, str]] = {"map": {}, "set": {}}
        for name, value in data.items():
            option, _, key = name.partition("-")
            if option in chosen and key and value:
                chosen[option][key] = value
        return chosen

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        return [
            (each, self[f"map-{each.name}"], self[f"set-{each.name}"], each.suggestions())
            for each in self._fields
        ]

    def type_of(self, heading: str) -> forms.BoundField | None:
        return self[f"type-{heading}"] if f"type-{heading}" in self.fields else None

    def added_to(self, options: Options) -> Options:
        self.is_valid()
        chosen = self.posted_choices(self.cleaned_data)
        mapped = {name: each for name, each in chosen["map"].items() if name not in chosen["set"]}
        unmapped = [each.name for each in self._fields if each.name not in mapped]
        # Left to itself, an import would take the column that has the field's name.
        declined = [self._by_name[key] for key in map(fold, unmapped) if key in self._by_name]
        leave_out = list(dict.fromkeys([*options.leave_out, *declined]))
        not_typed = set(map(fold, [*mapped.values(), *leave_out]))
        types = {
            heading: kind
            for heading in self._by_name.values()
            if (kind := self.cleaned_data.get(f"type-{heading}")) and fold(heading) not in not_typed
        }
        return replace(options, map=mapped, set=chosen["set"], type=types, leave_out=leave_out)

    def _add_field(self, name: str, headings: list[str], has_seen: bool) -> None:
        choices = [("", "No column"), *((heading, heading) for heading in headings)]
        column = self.fields[f"map-{name}"] = forms.ChoiceField(required=False, choices=choices)
        column.widget.attrs["aria-label"] = f"Column for {name}"
        value = self.fields[f"set-{name}"] = forms.CharField(required=False)
        value.widget.attrs |= {
            "aria-label": f"One value for {name}",
            "placeholder": "Or one value",
            "list": f"names-{name}",
        }
        picked = self.data.get(f"map-{name}")
        is_declined = self.data.get(f"set-{name}") or (picked == "" and has_seen)
        guess = "" if is_declined else self._by_name.get(fold(name), "")
        self.data[f"map-{name}"] = self._by_name.get(fold(picked or ""), guess)  # type: ignore[index]


def as_posted(kind: Kind, options: Mapping[str, Any]) -> dict[str, Any]:
    """Turns an earlier import's options into what the upload page would have posted for them."""
    posted = dict(options)
    names = {fold(field.name): field.name for field in kind.fields}
    left_out = posted.pop("leave_out", [])
    posted |= {f"map-{names[fold(each)]}": "" for each in left_out if fold(each) in names}
    posted["leave_out"] = "\n".join(each for each in left_out if fold(each) not in names)
    for option in ("map", "set", "type"):
        for name, value in posted.pop(option, {}).items():
            posted[f"{option}-{names.get(fold(name), name)}"] = value
    return posted
