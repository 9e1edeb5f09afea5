"""The forms that the screens and the configuration file share."""

from typing import Any

from django import forms
from unfold.widgets import UnfoldAdminSelectWidget

from console.kit.forms import ListField, PairsField
from splitter.assignment.models import Criterion, DefaultOwner, Person
from splitter.records.models import ObjectType


class PersonForm(forms.ModelForm[Person]):
    class Meta:
        model = Person
        fields = ["key", "name", "max_load", "skills"]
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
