"""The fields and forms that take the values of a job's inputs."""

import json
from contextlib import suppress
from typing import Any

from django import forms

from console.kit.forms import PairsField
from console.kit.refusal import Refusal
from splitter.engine.inputs import LARGEST_FILE, File, described, read
from splitter.engine.models import Job


class ValuesField(PairsField):
    """Values for a job's inputs. A list stays one, and a page writes it as JSON."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(f"{name}: {_as_typed(each)}" for name, each in value.items())

    def to_python(self, value: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            return json.loads(json.dumps(value, default=str))
        return {name: _from_typed(text) for name, text in super().to_python(value).items()}


def _as_typed(value: object) -> str:
    is_plain = isinstance(value, str) and _from_typed(value.strip()) == value and "\n" not in value
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _from_typed(text: str) -> object:
    """Reads JSON where that gives the same text back, so that 007 and 1.10 stay as they are."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, list | str) or json.dumps(value) == text:
            return value
    return text


def check_values(form: forms.BaseForm, field: str, job: Job, values: dict[str, Any]) -> None:
    try:
        job.read_inputs(values)
    except Refusal as refusal:
        form.add_error(field, str(refusal))


class InputsForm(forms.Form):
    """Asks for a job's inputs. A list is typed, or comes from a file."""

    def __init__(self, job: Job, data: Any = None, files: Any = None) -> None:
        super().__init__(data, files, prefix="input", use_required_attribute=False)
        self.job = job
        for name, type in sorted(job.inputs.items()):
            label, about = name.replace("_", " ").capitalize(), described(type)
            help_text = f"{about[0].upper()}{about[1:]}."
            if type == "timestamp":
                help_text += f" Its time zone is {job.zone}."
            field = self.fields[name] = forms.CharField(
                label=label, required=False, help_text=help_text
            )
            if type == "boolean":
                field.widget = forms.Select(choices=[("", ""), ("true", "Yes"), ("false", "No")])
            elif type.endswith("[]"):
                field.widget, field.help_text = (
                    forms.Textarea({"rows": 4}),
                    f"{help_text} One to a line.",
                )
                self.fields[f"{name}-file"] = forms.FileField(
                    label=f"Or {label.lower()} from a file",
                    required=False,
                    help_text=f"CSV or Excel. Its first column counts. A heading must be “{name}”.",
                )

    def clean(self) -> dict[str, Any]:
        inputs = {}
        for name, type in self.job.inputs.items():
            given, file = self.cleaned_data.get(name, ""), self.cleaned_data.get(f"{name}-file")
            try:
                if file and given:
                    raise Refusal("Give either the values or a file.")
                if file:
                    given = File(file.read(LARGEST_FILE + 1))
                elif type.endswith("[]"):
                    given += "\n"  # So that a single line is one value, commas and all.
                inputs[name] = read(name, type, given, self.job.zone)
            except Refusal as refusal:
                self.add_error(name, str(refusal))
        return inputs
