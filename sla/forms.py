"""The forms behind the screens, which also validate the configuration file and the API's calls."""

from datetime import UTC, date, datetime
from typing import Any

from django import forms
from django.conf import settings

from console.kit.forms import ListField, as_validation_error
from console.kit.hours.field import HoursField
from console.kit.hours.notation import DAYS
from console.kit.refusal import quote, unknown
from sla.models import Calendar, ServiceLevel
from sla.rules.case import TYPES, YEARS


class DaysField(ListField):
    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[Any]:
        days = set()
        for text in super().to_python(value):
            try:
                days.add(date.fromisoformat(text))
            except ValueError as error:
                message = f"{quote(text)} is not a day. Write it like 2026-12-25."
                raise forms.ValidationError(message) from error
        return sorted(days)


class CalendarForm(forms.ModelForm[Calendar]):
    class Meta:
        model = Calendar
        fields = ["name", "time_zone", "hours", "holidays", "country"]
        field_classes = {"hours": HoursField, "holidays": DaysField}
        error_messages = {"hours": {"required": "A calendar needs working hours on some day."}}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if hours := self.instance.hours:
            # PostgreSQL keeps an object's keys in an order of its own.
            self.initial["hours"] = {day: hours[day] for day in DAYS if day in hours}
        for name in self.fields.keys() & {"hours", "holidays"}:
            self.fields[name].widget.attrs["rows"] = 7

    def clean_country(self) -> str:
        return self.cleaned_data["country"].upper()


class ServiceLevelForm(forms.ModelForm[ServiceLevel]):
    class Meta:
        model = ServiceLevel
        exclude = ["outdated"]  # noqa: DJ006 (all the others are the user's)
        field_classes = {f"{type}_channels": ListField for type in TYPES}


class MomentField(forms.DateTimeField):
    def __init__(self, help_text: str) -> None:
        widget = forms.DateTimeInput({"type": "datetime-local"})
        super().__init__(required=False, widget=widget, help_text=help_text)

    def to_python(self, value: Any) -> datetime | None:
        moment = super().to_python(value)
        if moment and moment.year not in YEARS:
            raise forms.ValidationError(f"Enter a time from {YEARS[0]} to {YEARS[-1]}.")
        return moment and moment.astimezone(UTC)


class LevelField(forms.ModelChoiceField[ServiceLevel]):
    def __init__(self, **options: Any) -> None:
        super().__init__(ServiceLevel.objects.all(), to_field_name="name", **options)

    @as_validation_error()
    def to_python(self, value: Any) -> ServiceLevel | None:
        try:
            return super().to_python(value)
        except forms.ValidationError as error:
            names = ServiceLevel.objects.values_list("name", flat=True)
            raise unknown("service level", value, names) from error


class AssignmentForm(forms.Form):
    id = forms.CharField(max_length=255, help_text="Your own, such as a ticket's number.")
    service_level = LevelField(help_text="It sets the goal and the deadline.")
    assignee = forms.CharField(
        max_length=255, required=False, help_text="Any name. Default: nobody."
    )
    start = MomentField(f"In {settings.TIME_ZONE}. Default: now.")
    deadline = MomentField(f"In {settings.TIME_ZONE}. Default: the service level's.")
    resolved = MomentField(f"For work that is done, in {settings.TIME_ZONE}. Default: it is open.")


class ReassignForm(forms.Form):
    assignee = forms.CharField(
        label="Reassign to", max_length=255, required=False, help_text="Any name. Empty: nobody."
    )


class MomentForm(forms.Form):
    at = MomentField("Default: now.")


def _events(type: str) -> forms.IntegerField:
    return forms.IntegerField(
        label=f"{type.capitalize()} events",
        min_value=0,
        max_value=10**9,
        help_text="Due in one interval. Default: the live figure.",
    )


class LoadForm(forms.Form):
    nodes = forms.IntegerField(
        min_value=1, max_value=1000, help_text="That run the agent. Default: those online now."
    )
    goal = _events("goal")
    deadline = _events("deadline")
    late = _events("late")


class PeriodForm(forms.Form):
    service_level = LevelField(required=False, empty_label="All", help_text="Default: all.")
    by = forms.ChoiceField(
        required=False,
        choices=[("week", "Week"), ("day", "Day"), ("month", "Month")],
        help_text="Of the time of resolving. Default: week.",
    )
