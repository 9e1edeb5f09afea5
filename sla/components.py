from typing import Any

from django import forms

from console.kit.names import NameText
from console.kit.refusal import require_known
from sla import recomputing, store
from sla.models import Assignment, Note, ServiceLevel
from splitter.engine.component import (
    Component,
    Context,
    Group,
    HarmlessSettings,
    Result,
    Selection,
    cleaned,
    register,
)
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.states import RunState


class RecomputeParameters(forms.Form):
    service_level = NameText(help_text="The name of the service level that has changed.")
    record_overdue = forms.BooleanField(
        label="Record overdue SLA events without acting",
        required=False,
        help_text="Events whose new time has passed raise urgency, but notify nobody, reassign "
        "nothing and call no action. Default: the agent fires them.",
    )
    count_only = forms.BooleanField(
        required=False,
        help_text="Changes nothing, and counts the events and notifications that recomputing "
        "would bring. Default: off.",
    )


class RecomputeSettings(HarmlessSettings):
    service_level: str
    id: int
    record_overdue: bool = False
    count_only: bool = False

    @property
    def identity(self) -> object:
        return None if self.count_only else {"service_level": self.service_level, "id": self.id}

    def title(self, label: str) -> str:
        if self.count_only:
            return f"Count what recomputing {self.service_level} would do"
        return f"Recompute the open assignments of {self.service_level}"


@register
class Recompute(Component[RecomputeSettings]):
    """Gives open assignments the times that their service level gives now."""

    name = "sla_recompute"
    label = "Recompute SLA assignments"
    group = Group.AREAS
    summary = "Work the deadlines out again, after a service level or a calendar has changed."
    form = RecomputeParameters
    permission = "sla.change_servicelevel"
    chunk_size = 1000
    unit = "assignments"
    settings_type = RecomputeSettings

    def freeze(self, request: Request) -> RecomputeSettings:
        given = cleaned(self.form, request.parameters)
        name = given["service_level"]
        ids = dict(ServiceLevel.objects.values_list("name", "pk"))
        require_known("service level", [name], ids, "service_level")
        return RecomputeSettings(**given, id=ids[name])

    def next_step(self, context: Context[RecomputeSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        if not context.settings.count_only:
            # Now and not at the end, so that an edit during the run marks it again.
            ServiceLevel.objects.filter(pk=context.settings.id).update(outdated=False)
        chosen = Assignment.objects.filter(service_level=context.settings.id, resolved=None)
        return Selection("Open assignments", chosen.values("pk"))

    def process(self, context: Context[RecomputeSettings], keys: Keys) -> Result:
        settings = context.settings
        cases = store.read(keys) if settings.count_only else store.lock(keys)
        changed, overdue = recomputing.plan_again(cases)
        if not settings.count_only:
            if settings.record_overdue:
                overdue.record(changed)
            store.update(changed)
            author = f"run {context.run.pk}"
            Note.objects.bulk_create(
                Note(assignment_id=case.id, text="Recomputed", author=author) for case in changed
            )
        return Result(
            {
                "changed": len(changed),
                "unchanged": len(keys) - len(changed),
                "overdue_events": overdue.events,
                "notifications": 0 if settings.record_overdue else overdue.notifications,
            }
        )

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict(Assignment.objects.filter(pk__in=keys).values_list("pk", "key"))

    def finish(self, run: Run) -> None:
        settings = RecomputeSettings.of(run)
        if run.state != RunState.SUCCEEDED and not settings.count_only:
            ServiceLevel.objects.filter(pk=settings.id).update(outdated=True)
