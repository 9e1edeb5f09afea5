from functools import lru_cache
from typing import Any

from django import forms
from django.contrib.auth.models import User

from console.kit.refusal import Refusal
from splitter.assignment.models import Change
from splitter.assignment.runs import freezing
from splitter.assignment.runs.assigner import Assigner
from splitter.assignment.runs.room import make_room
from splitter.assignment.runs.undo import Revert
from splitter.engine.component import Result, Selection, register
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.runs import overlap
from splitter.records.component import RecordComponent
from splitter.records.models import ObjectType


class AssignmentParameters(forms.Form):
    reporting_mode = forms.BooleanField(
        required=False, help_text="Change nothing, and show what would change. Default: off."
    )
    rule_group = forms.CharField(
        required=False, help_text="Use only the rules of this group. Default: all rules."
    )


@register
class Assign(RecordComponent):
    name = "assignment"
    label = "Assignment"
    form = AssignmentParameters
    object_type_parameters = ["rule_group"]
    panel = "assignment/panel.html"

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        modes = {target["parameters"]["reporting_mode"] for target in frozen["targets"]}
        if len(modes) > 1:
            raise Refusal(
                "Reporting mode must be the same for every object type.", "reporting_mode"
            )
        return {
            **frozen,
            "reporting": True in modes,
            "people": freezing.freeze_people(frozen["targets"]),
        }

    def freeze_target(self, object_type: ObjectType, parameters: dict[str, Any]) -> dict[str, Any]:
        return freezing.freeze_rules(object_type, parameters["rule_group"])

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return super().title(request, frozen) + " (reporting)" * frozen["reporting"]

    def is_harmless_to_repeat(self, frozen: dict[str, Any]) -> bool:
        return True

    def reopen(self, run: Run, confirmed: bool, user: User | None) -> None:
        """A new run is harmless, but an old one would put its rules over those of a later one."""
        if not (confirmed or run.frozen["reporting"]):
            overlap.ask_if_done_since(run)

    def next_step(self, run: Run) -> Selection | None:
        if not run.steps.exists():
            targets = run.frozen["targets"]
            if run.frozen["reporting"]:
                run.note("Reporting mode: nothing is changed. The counters say what would be.")
            for target in targets:
                for doubt in freezing.doubts(target, run.frozen["people"]):
                    run.note(doubt)
            make_room({Assigner(run, target): self.selected(run, target) for target in targets})
            moved = Change.objects.filter(run=run).count()
            if moved and not run.frozen["reporting"]:
                run.note(
                    f"{moved:,} records of people with a maximum load were moved first, all at "
                    "once. They stay moved if the run is cancelled, and undo restores them."
                )
        return super().next_step(run)

    def process(self, step: Step, keys: Keys) -> Result:
        unmatched = self.unmatched(step, keys, lock=not step.run.frozen["reporting"])
        counters = self._assigner(step).assign(keys.without(unmatched))
        del counters["moves"]
        return Result(
            {"assigned": 0, "changed": 0, "unassigned": 0, **counters}, unmatched=unmatched
        )

    def purge(self, run: Run) -> None:
        Change.objects.filter(run=run).delete()

    @lru_cache(1)  # noqa: B019 (one instance, and a process works on one step at a time)
    def _assigner(self, step: Step) -> Assigner:
        return Assigner(step.run, self.target(step))


register(Revert)
