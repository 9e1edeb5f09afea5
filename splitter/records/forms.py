"""The Distribute Data form: a request, its component's parameters, and a part per object type."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import QueryDict

from console.kit.forms import as_initial, style
from console.kit.refusal import Refusal
from splitter.engine.component import Component
from splitter.engine.models import Configuration
from splitter.engine.request import MAX_NAME, Request, Target
from splitter.engine.views.forms import PaceForm, number_field
from splitter.records.component import RecordComponent
from splitter.records.models import ObjectType

BASIC = ["configuration"]
STAGING = ["mode", "request_id"]


class RequestForm(PaceForm):
    configuration = forms.ChoiceField(
        required=False,
        help_text="Says which servers take part. Default: the component's, else the default one.",
    )
    mode = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Write, unless the request id has rows"),
            ("write", "Write: select and stage, replacing the request id's rows"),
            ("read", "Read: take the rows staged under the request id"),
        ],
        help_text="Default: write.",
    )
    request_id = forms.CharField(
        required=False,
        max_length=MAX_NAME,
        help_text="The name under which rows are staged. Default: none.",
    )
    chunk_size = number_field("chunk_size")
    take_over = number_field("take_over")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = dict(Configuration.objects.values_list("name", "is_default"))
        default = next((f"The default ({name})" for name in names if names[name]), "None")
        self.fields["configuration"].choices = [("", default), *((each, each) for each in names)]  # type: ignore[attr-defined]


class TargetForm(forms.Form):
    include = forms.BooleanField(required=False)
    where = forms.CharField(
        label="WHERE clause",
        required=False,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
        help_text="Such as: Country = 'France' AND Revenue > 5000. Default: every record.",
    )


@dataclass
class TargetPart:
    object_type: ObjectType
    form: TargetForm
    parameters: forms.Form

    @property
    def is_included(self) -> bool:
        return bool(self.form["include"].value())


class RequestEditor:
    def __init__(self, component: Component[Any], data: QueryDict | None, like: Request) -> None:
        self.component = component
        self.form = style(RequestForm(data, initial=like.dump(), unit=component.unit))
        self.takes_object_types = isinstance(component, RecordComponent)
        if not self.takes_object_types:
            for name in STAGING:
                del self.form.fields[name]
        preference = component.configuration_preference
        if default := preference and preference.get():
            field: Any = self.form.fields["configuration"]
            field.choices = [("", f"The default ({default})"), *field.choices[1:]]
        own = set(getattr(component, "object_type_parameters", ()))
        shared = {
            **({} if like.parameters else component.proposed),
            **(like.object_types[0].parameters if like.object_types else {}),
            **like.parameters,
        }
        self.parameters = self._parameters(data, "p", shared, component.form().fields.keys() - own)
        listed = {target.name.lower(): target for target in like.object_types}
        object_types = list(ObjectType.objects.all()) if self.takes_object_types else []
        # A job may name a type that its first import has yet to create.
        known = {each.name.lower() for each in object_types}
        self.unseen = [target for name, target in listed.items() if name not in known]
        self.targets = []
        for each in sorted(object_types, key=lambda each: _place(each, listed)):
            target = listed.get(each.name.lower())
            initial = {
                "include": bool(target) or len(object_types) == 1,
                "where": target and target.where,
            }
            form = style(TargetForm(data, prefix=f"t{each.pk}", initial=initial))
            values = {**like.parameters, **(target.parameters if target else {})}
            self.targets.append(
                TargetPart(each, form, self._parameters(data, f"t{each.pk}p", values, own))
            )

    @property
    def all_forms(self) -> list[forms.Form]:
        parts = (each for part in self.targets for each in (part.form, part.parameters))
        return [self.form, self.parameters, *parts]

    @property
    def titles(self) -> dict[str, str]:
        """Gives the object type that each part's forms are about, by their prefixes."""
        return {
            str(each.prefix): part.object_type.name
            for part in self.targets
            for each in (part.form, part.parameters)
        }

    @property
    def main(self) -> list[forms.BoundField]:
        folded = {field.html_name for field in self.more}
        return [field for field in (*self.form, *self.parameters) if field.html_name not in folded]

    @property
    def more(self) -> list[forms.BoundField]:
        folded = self.component.folded_fields
        return [
            *(field for field in self.form if field.name not in BASIC or field.name in folded),
            *(field for field in self.parameters if field.name in folded),
        ]

    @property
    def shows_more(self) -> bool:
        return any(each.errors or _is_set(each) for each in self.more)

    def request(self) -> Request | None:
        """Builds the request, or returns None while a field is wrong."""
        included = [part for part in self.targets if part.is_included]
        parts = [each for part in included for each in (part.form, part.parameters)]
        if not all([form.is_valid() for form in (self.form, self.parameters, *parts)]):  # noqa: C419
            return None
        targets = [
            Target(part.object_type.name, part.form.cleaned_data["where"], _posted(part.parameters))
            for part in included
        ]
        return Request(
            self.component.name,
            parameters=_posted(self.parameters),
            object_types=targets + self.unseen,
            **self.form.cleaned_data,
        )

    def refuse(self, refusal: Refusal) -> None:
        self.form.add_error(None, str(refusal))

    def _parameters(
        self, data: QueryDict | None, prefix: str, values: dict[str, Any], names: Iterable[str]
    ) -> forms.Form:
        form = self.component.form(data, prefix=prefix, use_required_attribute=False)
        form.fields = {name: field for name, field in form.fields.items() if name in names}
        for name in values.keys() & form.fields.keys():
            form.initial[name] = as_initial(form.fields[name], values[name])
        return style(form)


def _is_set(field: forms.BoundField) -> bool:
    value = field.value()
    return value not in (None, "", []) and field.field.has_changed(field.field.initial, value)


def _place(object_type: ObjectType, listed: dict[str, Target]) -> int:
    """Gives an object type's place in the request, so that it keeps the order of its steps."""
    return [*listed, object_type.name.lower()].index(object_type.name.lower())


def _posted(form: forms.Form) -> dict[str, Any]:
    """Gives a form's values as typed and not as cleaned, since the request is stored as JSON and
    validated again.
    """
    return {name: form[name].data for name in form.fields if form[name].data != ""}
