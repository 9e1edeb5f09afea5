"""Refuses a copy from nothing. It would clear its target, write no fact, and succeed."""

from console.kit.config.section import within
from console.kit.refusal import Refusal, quote, some, suggest
from splitter.planning import storage
from splitter.planning.frozen import SequenceSettings
from splitter.planning.functions.fact_sql import condition
from splitter.planning.models import Value
from splitter.planning.rules import filters
from splitter.planning.rules.filters import Region, exactly
from splitter.planning.rules.notation import UNASSIGNED, in_order
from splitter.planning.rules.operation import Operation
from splitter.planning.rules.shapes import CUBE


def check(settings: SequenceSettings, is_take_over: bool) -> None:
    for place, operation in enumerate(settings.operations):
        if operation.function.type == "copy":
            earlier = settings.operations[:place]
            with within(settings.steps[place].label):
                _require_values(operation, earlier)
                # The run that is taken over may have copied its source, and then cleared it.
                if not is_take_over:
                    _require_facts(operation, earlier)


def _require_values(copy: Operation, earlier: list[Operation]) -> None:
    for name, restriction in copy.source.items():
        known = {*Value.objects.of(name)}.union(*(e.new_values().get(name, ()) for e in earlier))
        if name != CUBE and (lacking := in_order(restriction.values - known - {UNASSIGNED})):
            raise Refusal(
                f"It copies from {name} {some([quote(each) for each in lacking])}, which does not "
                f"exist. {suggest(lacking[0], known)}"
            )


def _require_facts(copy: Operation, earlier: list[Operation]) -> None:
    """Catches a range that holds no value, and a value that only the master data has.

    The source's facts may lie outside the filter: a region without actuals has an empty plan.
    """
    if any(_may_fill(each, copy.source) for each in earlier):
        return
    cubes = [each for cube in copy.written_cubes for each in copy.read_for(cube, copy.source)]
    if any(storage.has_facts(cube, condition(cube, copy.source)) for cube in cubes):
        return
    target = [copy.filter, exactly(copy.targets)]
    if any(storage.has_facts(cube, condition(cube, *target)) for cube in copy.written_cubes):
        source = ", ".join(f"{name}: {each}" for name, each in copy.source.items())
        raise Refusal(
            f"It copies from {quote(source)}, where there are no facts, and so would only clear "
            "its target. If that is meant, use a function of the type delete."
        )


def _may_fill(operation: Operation, region: Region) -> bool:
    is_unassigned = any(UNASSIGNED in each.values for each in region.values())
    written = {**operation.filter, **exactly(operation.targets)}
    # Any function may write to #, but only one that moves amounts writes to other new cells.
    return bool(operation.function.changed or is_unassigned) and filters.meet(
        written, region, region
    )
