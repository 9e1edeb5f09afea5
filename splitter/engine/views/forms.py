from typing import Any

from django import forms
from django.contrib.auth.models import Group, User

from console.kit.forms import ListField, PairsField, as_validation_error
from console.kit.hours.field import HoursField
from console.kit.names import offer, usernames
from console.kit.refusal import Refusal, require_known, suggest
from splitter.engine import component
from splitter.engine.inputs import check_declared, stand_ins
from splitter.engine.models import Chain, Job, Process
from splitter.engine.models.job import ROLLOUT_FIELDS
from splitter.engine.request import PRIORITIES, RANGES, help_for
from splitter.engine.rules import cron, trial
from splitter.engine.views.input_forms import ValuesField, check_values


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
        field_classes: dict[str, Any] = {"channels": ListField}

    def __init__(self, *args: Any, user: User | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.user = user or self.user
        if self.user and not self.instance.pk:
            self.initial["run_as"] = self.user.username
        if self.user:
            self._offer_names(self.user)

    def _offer_names(self, user: User) -> None:
        if "schedule" in self.fields:
            offer(self.fields["schedule"], cron.NICKNAMES)
        if "time_zone" in self.fields:
            offer(self.fields["time_zone"], cron.zones())
        if "run_as" in self.fields and user.has_perm("auth.change_user"):
            offer(self.fields["run_as"], usernames())
        if "groups" in self.fields:
            offer(self.fields["groups"], Group.objects.values_list("name", flat=True))

    def clean_run_as(self) -> str:
        name = self.cleaned_data["run_as"]
        if self.user and name != self.user.username:
            if not self.user.has_perm("auth.change_user"):
                raise forms.ValidationError("You may schedule work only under your own name.")
            if name and not User.objects.filter(username=name, is_active=True).exists():
                raise forms.ValidationError(
                    f"There is no active user of this name. {suggest(name, usernames())}"
                )
        return name


class JobForm(RoutineForm):
    class Meta(RoutineForm.Meta):
        model = Job
        fields = [*ROUTINE_FIELDS, *ROLLOUT_FIELDS]
        field_classes = {
            "channels": ListField,
            "groups": ListField,
            "inputs": PairsField,
            "schedule_inputs": ValuesField,
            "window": HoursField,
        }

    checks_request = True
    """Off while the request's own fields have errors, so that there is no request to check."""

    @property
    def main(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in ROLLOUT_FIELDS]

    @property
    def rollout(self) -> list[forms.BoundField]:
        return [self[name] for name in ROLLOUT_FIELDS]

    @property
    def shows_rollout(self) -> bool:
        return any(field.errors or field.value() for field in self.rollout)

    def clean_inputs(self) -> dict[str, str]:
        declared = {name: type.lower() for name, type in self.cleaned_data["inputs"].items()}
        with as_validation_error():
            check_declared(declared)
        return declared

    def clean_pause_after(self) -> str:
        if size := self.cleaned_data["pause_after"]:
            with as_validation_error():
                trial.keys_of(size, 1)
        return size

    def clean_max_keys(self) -> int | None:
        if self.cleaned_data["max_keys"] == 0:
            raise forms.ValidationError("It must be at least 1. Leave it out for no limit.")
        return self.cleaned_data["max_keys"]

    def clean_groups(self) -> list[str]:
        """A configuration file may name groups that do not exist yet."""
        if self.user:
            with as_validation_error():
                known = Group.objects.values_list("name", flat=True)
                require_known("group", self.cleaned_data["groups"], list(known))
        return self.cleaned_data["groups"]

    def _post_clean(self) -> None:
        """Checks the request once the job holds it, whether a file or an editor gave it."""
        super()._post_clean()  # type: ignore[misc]
        job = self.instance
        job.parameters, job.object_types = job.parameters or {}, job.object_types or []
        job.editor = self.user.username if self.user else ""
        if "inputs" in self.errors or not self.checks_request:
            return
        try:
            work = component.find(job.request.component)
            work.check(work.with_inputs(job.request, stand_ins(job.inputs)))
        except Refusal as refusal:
            # What is wrong with a value that was made up says nothing about the job.
            if refusal.field not in job.inputs:
                self.add_error(None, str(refusal))
        if (job.schedule or job.schedule_inputs) and not self.errors:
            check_values(self, "schedule_inputs", job, job.schedule_inputs)


class ChainForm(RoutineForm):
    class Meta(RoutineForm.Meta):
        model = Chain


class ProcessForm(forms.ModelForm[Process]):
    class Meta:
        model = Process
        fields = ["job", "name", "on_success", "on_error", "always", "wait_for", "inputs"]
        field_classes = {
            **dict.fromkeys(["on_success", "on_error", "always"], ListField),
            "inputs": ValuesField,
        }
        labels = {
            "on_success": "After the success of",
            "on_error": "After an error in",
            "always": "After any end of",
        }

    def clean(self) -> dict[str, Any]:
        super().clean()
        if (job := self.cleaned_data.get("job")) and "inputs" in self.cleaned_data:
            check_values(self, "inputs", job, self.cleaned_data["inputs"])
        return self.cleaned_data
