from typing import Any

from django import forms

from console.kit.refusal import require_known
from sla import store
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
    service_level = forms.CharField(help_text="The name of the service level that has changed.")


class RecomputeSettings(HarmlessSettings):
    service_level: str
    id: int

    def title(self, label: str) -> str:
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
        name = cleaned(self.form, request.parameters)["service_level"]
        ids = dict(ServiceLevel.objects.values_list("name", "pk"))
        require_known("service level", [name], ids, "service_level")
        return RecomputeSettings(service_level=name, id=ids[name])

    def next_step(self, context: Context[RecomputeSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        # Now and not at the end, so that an edit during the run marks it again.
        ServiceLevel.objects.filter(pk=context.settings.id).update(outdated=False)
        chosen = Assignment.objects.filter(service_level=context.settings.id, resolved=None)
        return Selection("Open assignments", chosen.values("pk"))

    def process(self, context: Context[RecomputeSettings], keys: Keys) -> Result:
        cases = [case for case in store.lock(keys) if not case.resolved]
        rules, changed = store.rules({case.service_level_id for case in cases}), []
        for case in cases:
            before = (case.goal, case.deadline, case.next_late)
            case.plan(rules[case.service_level_id])
            if (case.goal, case.deadline, case.next_late) != before:
                case.forget_failures()
                changed.append(case)
        store.update(changed)
        author = f"run {context.run.pk}"
        Note.objects.bulk_create(
            Note(assignment_id=case.id, text="Recomputed", author=author) for case in changed
        )
        return Result({"changed": len(changed), "unchanged": len(keys) - len(changed)})

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict(Assignment.objects.filter(pk__in=keys).values_list("pk", "key"))

    def finish(self, run: Run) -> None:
        if run.state != RunState.SUCCEEDED:
            ServiceLevel.objects.filter(pk=RecomputeSettings.of(run).id).update(outdated=True)
