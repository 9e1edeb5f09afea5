from collections import Counter
from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from console.kit.config.section import within
from console.kit.forms import PairsField
from console.kit.refusal import Refusal, some
from splitter.engine import context
from splitter.engine.component import Component, Result, Selection, register
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.planning.fields import NameField, TermsField
from splitter.planning.functions.execution import execute
from splitter.planning.models import Release, Sequence, Variant
from splitter.planning.models.locks import operations
from splitter.planning.preferences import CONFIGURATION
from splitter.planning.rules.filters import exactly
from splitter.planning.rules.packaging import AUTOMATIC, Packaging
from splitter.planning.runs import cutting, freezing, master_lock, succession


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
class ExecuteSequence(Component):
    """A key is the number of a package."""

    name = "planning"
    label = "Planning sequence"
    form = SequenceParameters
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
        parameters = self.parameters(request.parameters)
        freezing.packaged_steps(Sequence.find(parameters["sequence"]), parameters["packaging"])

    def freeze(self, request: Request) -> dict[str, Any]:
        return freezing.freeze(super().freeze(request))

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return f"Sequence {frozen['sequence']}" + f", {frozen['variant']}" * bool(frozen["variant"])

    def identity(self, request: Request, frozen: dict[str, Any]) -> object:
        """Packaging changes no result. Other values may mean other data, as the lock will tell."""
        return [frozen["sequence"], frozen["variables"]]

    def default_configuration(self, frozen: dict[str, Any]) -> str:
        return CONFIGURATION.get() or ""

    def begin(self, run: Run) -> None:
        _require_owner(run, run.user)
        master_lock.take(run)
        for doubt in freezing.doubts(run.frozen):
            run.note(doubt)
        if run.takes_over:
            accepted = self.parameters(run.request.parameters)["accept_changed_data"]
            succession.check(run, run.takes_over, accepted)

    def reopen(self, run: Run, confirmed: bool, user: User | None) -> None:
        _require_owner(run, user)
        master_lock.take_again(run, confirmed)

    def next_step(self, run: Run) -> Selection | None:
        place, labels = run.steps.count(), freezing.labels(run.frozen)
        if place == len(labels):
            return None
        if run.tasks.filter(failed__gt=0).exists():
            run.log(f"{labels[place]} does not start, because a package has failed.")
            return None
        with within(labels[place]):
            context = succession.inherited(run, labels[place]) or self._cut(run, place)
        keys = Keys.cut(range(1, len(context["packages"]) + 1), 1)
        return Selection(
            labels[place],
            keys,
            context,
            chunk_size=1,
            split="by keys",
            of=len(labels),
            subject=succession.subject(labels[place], context),
        )

    def process(self, step: Step, keys: Keys) -> Result:
        run, name = step.run, step.context["characteristic"]
        package = exactly({name: step.context["packages"][keys[0] - 1]} if name else {})
        counters: Counter[str] = Counter()
        for place, operation in enumerate(operations(run.frozen)):
            if run.frozen["whole"]:
                context.report(run.frozen["steps"][place]["label"])
            if run.frozen["whole"] or place == step.number - 1:
                counters.update(execute(operation, package))
        master_lock.prove(run)
        return Result(counters)

    def describe(self, step: Step, keys: list[Any]) -> Mapping[Any, str]:
        if not (name := step.context["characteristic"]):
            return dict.fromkeys(keys, step.label)
        values = step.context["packages"]
        return {
            key: f"{step.label}, package {key} ({name} {some(values[int(key) - 1], 5)})"
            for key in keys
        }

    def finish(self, run: Run) -> None:
        master_lock.release(run)

    def purge(self, run: Run) -> None:
        Release.objects.filter(run=run).delete()

    def _cut(self, run: Run, place: int) -> dict[str, Any]:
        how = Packaging(**run.frozen["steps"][place]["packaging"])
        context = cutting.cut(operations(run.frozen)[place], how)
        if how.type == AUTOMATIC and not context["characteristic"]:
            label = freezing.labels(run.frozen)[place]
            run.note(f"{label} is one subjob: no characteristic is permitted.")
        return context


def _require_owner(run: Run, user: User | None) -> None:
    if not freezing.may_run(run.frozen, user):
        raise Refusal(_not_yours(run.frozen["variant"], run.frozen["owner"]), "variant")


def _not_yours(variant: str, owner: str) -> str:
    return f"The variant {variant} belongs to {owner}, who alone may run it."
