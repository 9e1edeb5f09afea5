"""The planning model's forms, for both the screens and configuration files."""

from typing import Any

from django import forms
from unfold.widgets import UnfoldAdminSelectWidget

from console.kit.audit import log_action
from console.kit.files.text import tidy
from console.kit.forms import ListField, PairsField, as_validation_error
from console.kit.refusal import some
from splitter.planning import storage
from splitter.planning.fields import KeyFiguresField, KeysField, NameField, TermsField
from splitter.planning.models import (
    AggregationLevel,
    Characteristic,
    Cube,
    Function,
    Lock,
    Multiprovider,
    SequenceStep,
    Variant,
)
from splitter.planning.models.characteristics import require_name
from splitter.planning.models.providers import figure_names, find_provider, provider_names, united
from splitter.planning.rules.definition import PARAMETERS
from splitter.planning.rules.notation import MAX_VALUE, in_order
from splitter.planning.rules.packaging import MAX_VALUES

LONG_LISTS = {"values", "characteristics", "lock_relevant", "keys"}
FUNCTION_PARAMETERS = [
    *("over", "from", "to", "percent", "formula"),
    *("keys", "reference", "reference_figure", "key_figures"),
]


class WholeForm(forms.ModelForm[Any]):
    """The model's rules span its fields, so they are asked only once every field is right."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in self.fields.keys() & LONG_LISTS:
            self.fields[name].widget.attrs["rows"] = 7

    def _post_clean(self) -> None:
        if not self.errors:
            super()._post_clean()  # type: ignore[misc]


class CharacteristicForm(WholeForm):
    values = ListField(
        required=False,
        help_text="Its master data, one value to a line. Imports and functions add those they "
        "meet, and a value that facts have always stays. Default: none.",
    )

    class Meta:
        model = Characteristic
        fields = ["name"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["values"] = self.before = self.instance.values
        self.cubes = list(Cube.objects.filter(characteristics__contains=[self.instance.name]))

    def clean_name(self) -> str:
        name = self.cleaned_data["name"]
        if self.cubes and name != self.instance.name:
            raise forms.ValidationError(f"The cube {self.cubes[0]} uses it under its present name.")
        with as_validation_error():
            require_name(name, {*Characteristic.names(), *figure_names()} - {self.instance.name})
        return name

    def clean_values(self) -> set[str]:
        values = set(map(tidy, self.cleaned_data["values"]))
        if len(values) > MAX_VALUES or any(len(each) > MAX_VALUE for each in values):
            raise forms.ValidationError(
                f"It takes at most {MAX_VALUES:,} values, of at most {MAX_VALUE} characters."
            )
        if set(self.before) - values:
            ids = [cube.pk for cube in self.cubes]
            storage.guard(ids)
            values |= storage.present([cube.shape for cube in self.cubes], self.instance.name)
            if set(self.before) - values and (locks := Lock.objects.on(*ids)):
                raise forms.ValidationError(f"No value can go while {locks[0]} holds a lock.")
        return values

    def _save_m2m(self) -> None:
        values = self.cleaned_data["values"]
        gone, new = set(self.before) - values, values - set(self.before)
        self.instance.master_data.filter(value__in=gone).delete()
        self.instance.add(new)
        if gone or new:
            log_action(
                self.instance, "Master data", values=(some(in_order(gone)), some(in_order(new)))
            )


class CubeForm(WholeForm):
    class Meta:
        model = Cube
        fields = ["name", "real_time", "characteristics", "lock_relevant", "key_figures"]
        field_classes = {
            "characteristics": ListField,
            "lock_relevant": ListField,
            "key_figures": KeyFiguresField,
        }


class MultiproviderForm(WholeForm):
    cubes = ListField(
        help_text="One to a line. Its levels have the extra characteristic “cube”, and a cube's "
        "facts are on # for each characteristic that it lacks."
    )

    class Meta:
        model = Multiprovider
        fields = ["name"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["cubes"] = self.instance.cubes

    def clean_cubes(self) -> list[Cube]:
        with as_validation_error():
            cubes = [Cube.find(name) for name in dict.fromkeys(self.cleaned_data["cubes"])]
            united(cubes)
        return cubes

    def _save_m2m(self) -> None:
        if [cube.name for cube in self.cleaned_data["cubes"]] != self.initial["cubes"]:
            self.instance.parts.all().delete()
            for cube in self.cleaned_data["cubes"]:
                self.instance.parts.create(cube=cube)


class LevelForm(WholeForm):
    provider = NameField(
        "provider",
        provider_names,
        widget=UnfoldAdminSelectWidget,
        help_text="A cube or a multiprovider.",
    )

    class Meta:
        model = AggregationLevel
        fields = ["name", "provider", "characteristics"]
        field_classes = {"characteristics": ListField}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["provider"] = str(self.instance.provider or "")

    def clean_provider(self) -> str:
        provider = find_provider(self.cleaned_data["provider"])
        self.instance.cube, self.instance.multiprovider = (
            (provider, None) if isinstance(provider, Cube) else (None, provider)
        )
        return provider.name


class FunctionForm(WholeForm):
    class Meta:
        model = Function
        fields = ["name", "aggregation_level", "type", *FUNCTION_PARAMETERS]
        field_classes = {
            **dict.fromkeys(["from", "to", "reference"], TermsField),
            **dict.fromkeys(["percent", "formula"], PairsField),
            "keys": KeysField,
            "key_figures": ListField,
        }

    def clean(self) -> dict[str, Any]:
        """Refuses a parameter that the type has no use for, unless a former type left it."""
        values = self.cleaned_data
        for name in FUNCTION_PARAMETERS if "type" in values else []:
            if values.get(name) and name not in PARAMETERS[values["type"]]:
                if not self.instance.pk or values["type"] == self.instance.type:
                    raise forms.ValidationError(f"The type {values['type']} takes no “{name}”.")
                values[name] = type(values[name])()
        return values


class StepForm(WholeForm):
    class Meta:
        model = SequenceStep
        fields = [
            *("number", "function", "input_template", "filter", "packaging"),
            *("packages", "characteristic", "values_per_package", "values_from"),
        ]
        field_classes = {"filter": TermsField}


class VariantForm(WholeForm):
    class Meta:
        model = Variant
        fields = ["name", "user", "values"]
        field_classes = {"values": TermsField}
