"""The forms that the screens and the configuration file share."""

from typing import Any

from django import forms
from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from unfold.widgets import UnfoldAdminSelectWidget

from console.kit.files.cells import Type
from console.kit.files.text import fold
from console.kit.forms import ListField, PairsField
from splitter.assignment import held_values
from splitter.assignment.models import Criterion, DefaultOwner, Person
from splitter.records.models import ObjectType

LISTS = {"any_of", "none_of"}


class PersonForm(forms.ModelForm[Person]):
    class Meta:
        model = Person
        fields = ["key", "name", "max_load", "active", "away_from", "away_to", "skills"]
        field_classes = {"skills": PairsField}


class CriterionForm(forms.ModelForm[Criterion]):
    class Meta:
        model = Criterion
        fields = [
            "field",
            "skill",
            "any_of",
            "none_of",
            "min",
            "max",
            "pattern",
            "required",
            "score",
        ]
        field_classes = {"any_of": ListField, "none_of": ListField}


class ValuesWidget(forms.Textarea):
    """Values, one to a line, and below them those of the records to choose from."""

    class Media:
        js = ["assignment.js"]

    def render(self, *args: Any, **kwargs: Any) -> SafeString:
        return super().render(*args, **kwargs) + render_to_string("assignment/value_picker.html")


class TypedCriterionForm(CriterionForm):
    """A criterion on the screen. A configuration file's lists are taken as they are written."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.split_lines: dict[str, list[str]] = {}
        for name in LISTS & self.fields.keys():
            self.fields[name].widget = ValuesWidget(self.fields[name].widget.attrs)

    def clean(self) -> dict[str, Any]:
        """Splits a newly typed line that holds several values. A stored one stays as it is."""
        for name in sorted(LISTS & self.cleaned_data.keys()):
            stored, values = getattr(self.instance, name), []
            for line in self.cleaned_data[name]:
                if line not in stored and (parts := self._parts(line)):
                    self.split_lines[line] = parts
                    values += parts
                else:
                    values.append(line)
            self.cleaned_data[name] = values
        return self.cleaned_data

    def _parts(self, line: str) -> list[str]:
        values = self.cleaned_data
        if not values.get("field"):
            return held_values.skill_parts(values.get("skill", ""), line)
        # The admin gives the rule as a hidden field, and the count of its matches on the instance.
        rule = values.get("rule") or getattr(self.instance, "rule", None)
        object_type = getattr(rule, "object_type", None)
        field = object_type and object_type.fields().get(fold(values["field"]))
        if object_type and field and field.type == Type.TEXT:
            return held_values.parts(object_type.pk, field.key, line)
        return []


class ObjectTypeForm(forms.ModelForm[ObjectType]):
    default_owner = forms.ModelChoiceField(
        Person.objects.all(),
        required=False,
        widget=UnfoldAdminSelectWidget,
        help_text="Gets the records that no rule assigns. Default: nobody.",
    )

    class Meta:
        model = ObjectType
        fields = ["name"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._owners = DefaultOwner.objects.filter(object_type=self.instance.pk or 0)
        self.initial["default_owner"] = self._owners.values_list("person", flat=True).first()

    def _save_m2m(self) -> None:
        """Saves what needs the saved instance. This is Django's hook for it."""
        if person := self.cleaned_data["default_owner"]:
            DefaultOwner.objects.update_or_create(
                object_type=self.instance, defaults={"person": person}
            )
        else:
            self._owners.delete()


class ManualForm(forms.Form):
    person = forms.ModelChoiceField(
        Person.objects.all(),
        label="Assign by hand",
        help_text="Runs keep a manual assignment. It counts towards the load, but may exceed it.",
    )
    primary = forms.BooleanField(required=False, label="As the primary")
