from typing import Any

from django import forms

from console.kit.refusal import unknown
from sla import store
from sla.models import Assignment, Note, ServiceLevel
from splitter.engine.component import Component, Result, Selection, register
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.states import RunState


class RecomputeParameters(forms.Form):
    service_level = forms.CharField(help_text="The name of the service level that has changed.")


@register
class Recompute(Component):
    """Gives open assignments the times that their service level gives now."""

    name = "sla_recompute"
    label = "Recompute SLA assignments"
    form = RecomputeParameters
    permission = "sla.change_servicelevel"
    chunk_size = 1000
    unit = "assignments"

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        ids = dict(ServiceLevel.objects.values_list("name", "pk"))
        if (name := frozen["service_level"]) not in ids:
            raise unknown("service level", name, ids, "service_level")
        return {**frozen, "id": ids[name]}

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return f"Recompute the open assignments of {frozen['service_level']}"

    def is_harmless_to_repeat(self, frozen: dict[str, Any]) -> bool:
        return True

    def next_step(self, run: Run) -> Selection | None:
        if run.steps.exists():
            return None
        # Now and not at the end, so that an edit during the run marks it again.
        ServiceLevel.objects.filter(pk=run.frozen["id"]).update(outdated=False)
        chosen = Assignment.objects.filter(service_level=run.frozen["id"], resolved=None)
        return Selection("Open assignments", chosen.values("pk"))

    def process(self, step: Step, keys: Keys) -> Result:
        cases = [case for case in store.lock(keys) if not case.resolved]
        rules, changed = store.rules({case.service_level_id for case in cases}), []
        for case in cases:
            before = (case.goal, case.deadline, case.next_late)
            case.plan(rules[case.service_level_id])
            if (case.goal, case.deadline, case.next_late) != before:
                case.forget_failures()
                changed.append(case)
        store.update(changed)
        author = f"run {step.run_id}"
        Note.objects.bulk_create(
            Note(assignment_id=case.id, text="Recomputed", author=author) for case in changed
        )
        return Result({"changed": len(changed), "unchanged": len(keys) - len(changed)})

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict(Assignment.objects.filter(pk__in=keys).values_list("pk", "key"))

    def finish(self, run: Run) -> None:
        if run.state != RunState.SUCCEEDED:
            ServiceLevel.objects.filter(pk=run.frozen["id"]).update(outdated=True)
