from typing import Any

from django import forms
from django.contrib.auth.models import User

from console.kit.forms import ListField
from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.models import Chain, Job, Process
from splitter.engine.request import PRIORITIES, RANGES, help_for


def number_field(key: str) -> forms.IntegerField:
    """Makes the form's field for a key of a request that is a number."""
    least, most = RANGES[key]
    return forms.IntegerField(
        required=False, min_value=least, max_value=most, help_text=help_for(key)
    )


class PaceForm(forms.Form):
    priority = forms.ChoiceField(
        choices=[(name, name.capitalize()) for name in PRIORITIES],
        initial="normal",
        help_text="Others give up their slots to a run of higher priority. Default: normal.",
    )
    rate_limit = number_field("rate_limit")
    failure_limit = number_field("failure_limit")

    def __init__(self, *args: Any, unit: str = "rows", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        limit = self.fields["rate_limit"]
        limit.help_text = limit.help_text.replace("Rows", unit.capitalize())


ROUTINE_FIELDS = [
    "name",
    "schedule",
    "time_zone",
    "run_as",
    "schedule_paused",
    "notify",
    "channels",
]


class RoutineForm(forms.ModelForm[Any]):
    user: User | None = None
    """Who is editing, on a screen. A configuration file may name users that do not exist yet."""

    class Meta:
        fields = ROUTINE_FIELDS
        field_classes = {"channels": ListField}

    def __init__(self, *args: Any, user: User | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.user = user or self.user
        if self.user and not self.instance.pk:
            self.initial["run_as"] = self.user.username

    def clean_run_as(self) -> str:
        name = self.cleaned_data["run_as"]
        if self.user and name != self.user.username:
            if not self.user.has_perm("auth.change_user"):
                raise forms.ValidationError("You may schedule work only under your own name.")
            if name and not User.objects.filter(username=name, is_active=True).exists():
                raise forms.ValidationError("There is no active user of this name.")
        return name


class JobForm(RoutineForm):
    class Meta(RoutineForm.Meta):
        model = Job

    def _post_clean(self) -> None:
        """Checks the request once the job holds it, whether a file or an editor gave it."""
        super()._post_clean()  # type: ignore[misc]
        job = self.instance
        job.parameters, job.object_types = job.parameters or {}, job.object_types or []
        try:
            component.find(job.request.component).check(job.request)
        except Refusal as refusal:
            self.add_error(None, str(refusal))


class ChainForm(RoutineForm):
    class Meta(RoutineForm.Meta):
        model = Chain


class ProcessForm(forms.ModelForm[Process]):
    class Meta:
        model = Process
        fields = ["job", "name", "on_success", "on_error", "always", "wait_for"]
        field_classes = dict.fromkeys(["on_success", "on_error", "always"], ListField)
        labels = {
            "on_success": "After the success of",
            "on_error": "After an error in",
            "always": "After any end of",
        }
