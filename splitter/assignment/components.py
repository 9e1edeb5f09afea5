from django import forms
from django.contrib.auth.models import User

from console.kit.config.section import within
from console.kit.names import NameText
from console.kit.refusal import Refusal
from splitter.assignment import inactive
from splitter.assignment.frozen import AssignmentSettings, AssignmentTarget
from splitter.assignment.models import Change
from splitter.assignment.runs import freezing, outcomes, undo
from splitter.assignment.runs.assigner import Assigner
from splitter.assignment.runs.room import make_room
from splitter.engine.component import Context, Group, Result, Selection, register
from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.runs import overlap
from splitter.records.component import RecordComponent
from splitter.records.frozen import FrozenTarget, TargetStep
from splitter.records.models import ObjectType


class AssignmentParameters(forms.Form):
    reporting_mode = forms.BooleanField(
        required=False, help_text="Change nothing, and show what would change. Default: off."
    )
    rule_group = NameText(
        required=False, help_text="Use only the rules of this group. Default: all rules."
    )


@register
class Assign(RecordComponent[AssignmentSettings]):
    name = "assignment"
    label = "Assignment"
    group = Group.AREAS
    summary = "Give records to people, by your rules."
    form = AssignmentParameters
    settings_type = AssignmentSettings
    object_type_parameters = ["rule_group"]
    panel = "assignment/panel.html"

    def freeze(self, request: Request) -> AssignmentSettings:
        records = self.freeze_targets(request)
        targets = [_with_rules(target) for target in records.targets]
        modes = {target.parameters["reporting_mode"] for target in targets}
        if len(modes) > 1:
            raise Refusal(
                "Reporting mode must be the same for every object type.", "reporting_mode"
            )
        return AssignmentSettings(
            targets=targets,
            staged_under=records.staged_under,
            reporting=True in modes,
            people=freezing.freeze_people([rule for target in targets for rule in target.rules]),
        )

    def begin(self, run: Run, user: User | None, *, again: bool, confirmed: bool) -> None:
        """Asks before an old run puts its rules over those of a later one."""
        if again and not (confirmed or AssignmentSettings.of(run).reporting):
            overlap.ask_if_done_since(run)

    def next_step(self, context: Context[AssignmentSettings]) -> Selection | None:
        if not context.run.steps.exists():
            self._prepare(context)
        return super().next_step(context)

    def process(self, context: Context[AssignmentSettings], keys: Keys) -> Result:
        unmatched = self.unmatched(context, keys, lock=not context.settings.reporting)
        matched = keys.without(unmatched)
        found = context.state(_assigner).assign(matched).outcomes
        outcomes.keep(context.run, {**found, ("no_longer_matched",): [*map(int, unmatched)]})
        counters = outcomes.count(found)
        if deleted := len(matched) - sum(map(len, found.values())):
            counters["deleted_meanwhile"] = deleted
        return Result(
            {"assigned": 0, "changed": 0, "unassigned": 0, **counters}, unmatched=unmatched
        )

    def finish(self, run: Run) -> None:
        if not undo.is_reporting(run):
            inactive.note_gains(run)

    def undo(self, run: Run) -> Request:
        if undo.is_reporting(run):
            raise Refusal(undo.revert_obstacle(run))
        return undo.request_for(run)

    def purge(self, run: Run) -> None:
        outcomes.purge(run)

    def _prepare(self, context: Context[AssignmentSettings]) -> None:
        """Notes what the user should know, and makes room with those who have a maximum load."""
        run, settings = context.run, context.settings
        if settings.reporting:
            run.note("Reporting mode: nothing is changed. The counters say what would be.")
        selections = {}
        for target in settings.targets:
            for doubt in freezing.doubts(target, settings.people):
                run.note(doubt)
            selections[Assigner(run.pk, settings, target)] = self.selected(run, target)
        make_room(selections, context.report)
        moved = Change.objects.filter(run=run).count()
        if moved and not settings.reporting:
            run.note(
                f"{moved:,} records of people with a maximum load were moved first, all at once. "
                "They stay moved if the run is cancelled, and undo restores them."
            )


def _with_rules(target: FrozenTarget) -> AssignmentTarget:
    object_type = ObjectType.objects.get(pk=target.id)
    with within(target.name):
        rules = freezing.freeze_rules(object_type, target.parameters["rule_group"])
    owner = freezing.default_owner_of(object_type)
    return AssignmentTarget(**target.model_dump(), rules=rules, default_owner=owner)


def _assigner(context: Context[AssignmentSettings]) -> Assigner:
    target = context.settings.targets[context.details(TargetStep).target]
    return Assigner(context.run.pk, context.settings, target)


register(undo.Revert)
