"""Fixes a sequence and its variables for one run, and refuses what could not be carried out."""

from collections.abc import Iterator
from typing import Any

from console.kit.config.section import within
from console.kit.refusal import Refusal, quote, require_known, some, suggest
from splitter.planning.frozen import FrozenStep, SequenceSettings
from splitter.planning.models import Sequence, SequenceStep, Value, Variant
from splitter.planning.models.sequences import require_permitted, require_values
from splitter.planning.rules.notation import UNASSIGNED, Written, in_order
from splitter.planning.rules.operation import Operation
from splitter.planning.rules.packaging import CONFIGURED, Packaging
from splitter.planning.rules.shapes import CUBE
from splitter.planning.runs import cutting


def freeze(parameters: dict[str, Any]) -> SequenceSettings:
    sequence = Sequence.find(parameters["sequence"], "sequence")
    variant = Variant.find(parameters["variant"], "variant") if parameters["variant"] else Variant()
    steps = packaged_steps(sequence, parameters["packaging"])
    if not steps:
        raise Refusal(f"The sequence {sequence} has no step with a function.", "sequence")
    variables = _variables(sequence, variant, parameters["values"])
    whole, last = parameters["without_packaging"], steps[-1][0].function
    assert last
    return SequenceSettings(
        sequence=sequence.name,
        provider=str(last.aggregation_level.provider),
        variant=variant.name,
        owner=variant.user,
        variables=variables,
        whole=whole,
        records_changes=True,
        steps=[_freeze(step, Packaging() if whole else how, variables) for step, how in steps],
    )


def require_few_packages(settings: SequenceSettings) -> None:
    """Refuses a step with too many packages before an earlier step is saved."""
    for step, operation in zip(settings.steps, settings.operations, strict=True):
        if step.packaging.type == CONFIGURED:
            with within(step.label):
                cutting.cut(operation, step.packaging)


def doubts(settings: SequenceSettings) -> Iterator[str]:
    """Finds unknown values. A misspelt one selects nothing, and the run would still succeed."""
    for step, operation in zip(settings.steps, settings.operations, strict=True):
        regions = (operation.filter, operation.source, operation.reference)
        for name, restriction in (pair for region in regions for pair in region.items()):
            named = {*restriction.values, *(restriction.excluded or restriction).values}
            if name == CUBE or not (named := named - {UNASSIGNED}):
                continue
            known = Value.objects.of(name)
            if lacking := in_order(named.difference(known)):
                values = some([quote(each) for each in lacking])
                yield f"{step.label}: {name} has no value {values}. {suggest(lacking[0], known)}"


def packaged_steps(
    sequence: Sequence, overrides: dict[str, str]
) -> list[tuple[SequenceStep, Packaging]]:
    steps = {str(step.number): step for step in sequence.steps.exclude(function=None)}
    require_known("step", overrides, steps, "packaging")
    packaged = []
    for number, step in steps.items():
        assert step.function
        with within(str(step)):
            how = step.packing.override(overrides[number]) if number in overrides else step.packing
            if number in overrides:
                level = step.function.aggregation_level.freeze()
                require_permitted(how, step.function.definition, level)
        packaged.append((step, how))
    return packaged


def _variables(sequence: Sequence, variant: Variant, given: Written) -> Written:
    needed = sequence.variables()
    require_values(given)
    require_known("variable", given, needed, "values")
    values = {**variant.values, **given}
    if missing := [f"${name}" for name in needed if name not in values]:
        origin = f"The variant {variant} gives" if variant.pk else "There is"
        raise Refusal(
            f"{origin} no value for {', '.join(missing)}. Choose a variant that has one, or give "
            "it with the request.",
            "variant",
        )
    return {name: values[name] for name in needed}


def _freeze(step: SequenceStep, how: Packaging, variables: Written) -> FrozenStep:
    assert step.function
    with within(str(step)):
        function, level = step.function.definition, step.function.aggregation_level.freeze()
        operation = Operation(function, level, step.filter, variables)
        operation.check()
        require_permitted(how, function, level)
    return FrozenStep(
        label=str(step), function=function, level=level, filter=step.filter, packaging=how
    )
