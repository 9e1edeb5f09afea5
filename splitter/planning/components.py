from collections import Counter
from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from console.kit.config.section import within
from console.kit.forms import PairsField
from console.kit.refusal import Refusal, some
from splitter.engine.component import (
    Component,
    Context,
    Group,
    Result,
    Selection,
    cleaned,
    register,
)
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.planning import changes
from splitter.planning.fields import NameField, TermsField
from splitter.planning.frozen import Packages, SequenceSettings
from splitter.planning.functions.execution import execute
from splitter.planning.models import Release, Sequence, Variant
from splitter.planning.preferences import CONFIGURATION
from splitter.planning.rules.filters import exactly
from splitter.planning.rules.packaging import AUTOMATIC
from splitter.planning.runs import cutting, freezing, master_lock, sources, succession, undo


class SequenceParameters(forms.Form):
    sequence = NameField("planning sequence", Sequence.names, help_text="The sequence to execute.")
    variant = NameField(
        "variant",
        Variant.names,
        required=False,
        help_text="Gives the variables their values. Default: none.",
    )
    without_packaging = forms.BooleanField(
        required=False,
        help_text="Save the whole sequence, or nothing. Default: step by step, in packages.",
    )
    values = TermsField(
        required=False, help_text="Such as “uplift: 3.5”, one to a line. Default: the variant's."
    )
    packaging = PairsField(
        required=False,
        help_text="By step number: “10: none”, “10: 8 packages” or “20: 10 per account from "
        "cubes”. Default: as each step says.",
    )
    accept_changed_data = forms.BooleanField(
        required=False,
        help_text="For a take-over: go on even if the earlier run's data has changed since it "
        "ended. Default: the request is then refused.",
    )


@register
class ExecuteSequence(Component[SequenceSettings]):
    """A key is the number of a package."""

    name = "planning"
    label = "Planning sequence"
    group = Group.AREAS
    summary = "Run a sequence of planning functions, package by package."
    form = SequenceParameters
    settings_type = SequenceSettings
    configuration_preference = CONFIGURATION
    unit = "packages"
    has_failure_limit = False
    panel = "planning/panel.html"

    def authorize(self, request: Request, user: User, saved: bool) -> None:
        super().authorize(request, user, saved)
        others = Variant.objects.exclude(user__in=["", user.username])
        name = str(request.parameters.get("variant")).replace("\0", "")
        if variant := others.filter(name=name).first():
            raise PermissionDenied(_not_yours(variant.name, variant.user))

    def check(self, request: Request) -> None:
        parameters = cleaned(self.form, request.parameters)
        freezing.packaged_steps(Sequence.find(parameters["sequence"]), parameters["packaging"])

    def freeze(self, request: Request) -> SequenceSettings:
        settings = freezing.freeze(cleaned(self.form, request.parameters))
        freezing.require_few_packages(settings)
        sources.check(settings, Run.objects.filter(pk=request.take_over or 0).first())
        return settings

    def begin(self, run: Run, user: User | None, *, again: bool, confirmed: bool) -> None:
        settings = SequenceSettings.of(run)
        if again:
            settings = settings.following_the_owner(run)
        if not settings.may_be_run_by(user):
            raise Refusal(_not_yours(settings.variant, settings.owner), "variant")
        for earlier in run.lineage():
            if undone_by := earlier.undone_by():
                raise Refusal(
                    f"Run {undone_by.pk} has undone run {earlier.pk}, so doing the rest would "
                    "leave half a plan. Run the sequence again instead."
                )
        if again:
            master_lock.take_again(run, confirmed)
            return
        master_lock.take(run)
        for doubt in freezing.doubts(settings):
            run.note(doubt)
        if run.takes_over:
            accepted = cleaned(self.form, run.request.parameters)["accept_changed_data"]
            succession.check(run, run.takes_over, accepted)

    def next_step(self, context: Context[SequenceSettings]) -> Selection | None:
        run, labels = context.run, context.settings.labels
        place = run.steps.count()
        if place == len(labels):
            return None
        label = labels[place]
        if run.tasks.filter(failed__gt=0).exists():
            run.log(f"{label} does not start, because a package has failed.")
            return None
        with within(label):
            cut = succession.inherited(run, label) or _cut(context, place)
        keys = Keys.cut(range(1, len(cut.packages) + 1), 1)
        return Selection(
            label,
            keys,
            cut,
            chunk_size=1,
            split="by keys",
            of=len(labels),
            subject=cut.subject(label),
        )

    def process(self, context: Context[SequenceSettings], keys: Keys) -> Result:
        settings, cut = context.settings, context.details(Packages)
        package = exactly(
            {cut.characteristic: cut.packages[keys[0] - 1]} if cut.characteristic else {}
        )
        counters: Counter[str] = Counter()
        for place, operation in enumerate(settings.operations):
            if settings.whole:
                context.report(settings.steps[place].label)
            if settings.whole or place == context.step.number - 1:
                counters.update(execute(operation, package, context.run.pk))
        master_lock.prove(context.run)
        return Result(counters)

    def describe(self, step: Step, keys: list[Any]) -> Mapping[Any, str]:
        cut = Packages.model_validate(step.context)
        if not (name := cut.characteristic):
            return dict.fromkeys(keys, step.label)
        return {
            key: f"{step.label}, package {key} ({name} {some(cut.packages[int(key) - 1], 5)})"
            for key in keys
        }

    def undo(self, run: Run) -> Request:
        return undo.request_for(run)

    def finish(self, run: Run) -> None:
        master_lock.release(run)

    def purge(self, run: Run) -> None:
        Release.objects.filter(run=run).delete()
        changes.purge(run.pk)


register(undo.Undo)


def _cut(context: Context[SequenceSettings], place: int) -> Packages:
    settings = context.settings
    how = settings.steps[place].packaging
    cut = cutting.cut(settings.operations[place], how)
    if how.type == AUTOMATIC and not cut.characteristic:
        context.run.note(f"{settings.labels[place]} is one subjob: no characteristic is permitted.")
    return cut


def _not_yours(variant: str, owner: str) -> str:
    return f"The variant {variant} belongs to {owner}, who alone may run it."
