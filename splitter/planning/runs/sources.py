"""Refuses a copy from nothing. It would clear its target, write no fact, and succeed."""

from collections.abc import Iterator
from typing import NamedTuple

from console.kit.config.section import within
from console.kit.refusal import Refusal, quote, some, suggest
from splitter.engine.models import Run
from splitter.planning import storage
from splitter.planning.frozen import SequenceSettings
from splitter.planning.functions.fact_sql import condition
from splitter.planning.models import Value
from splitter.planning.rules.filters import ANY, Restriction, exactly
from splitter.planning.rules.notation import UNASSIGNED, in_order
from splitter.planning.rules.operation import Operation
from splitter.planning.rules.shapes import CUBE, Shape


class Slice(NamedTuple):
    """The cells of a cube that meet all the limits. One characteristic may have several."""

    cube: Shape
    limits: frozenset[tuple[str, Restriction]]

    def has_facts(self) -> bool:
        regions = ({name: restriction} for name, restriction in self.limits)
        return storage.has_facts(self.cube, condition(self.cube, *regions))


def check(settings: SequenceSettings, taken_over: Run | None) -> None:
    """Checks the steps that are still to do. A finished copy's source may be gone by now."""
    begun = [run.steps.count() for run in taken_over.lineage()] if taken_over else []
    finished = max([1, *begun]) - 1
    for place, operation in enumerate(settings.operations):
        if operation.function.type == "copy" and place >= finished:
            earlier = settings.operations[finished:place]
            with within(settings.steps[place].label):
                _require_values(operation, earlier)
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
    """Catches a range that holds no value, and a value that has no facts within the filter."""
    read = {**copy.filter, **copy.source}
    sources = [
        Slice(each, frozenset(read.items()))
        for cube in copy.written_cubes
        for each in copy.read_for(cube, copy.source)
    ]
    if _may_have_facts(sources, earlier):
        return
    written = frozenset([*copy.filter.items(), *exactly(copy.targets).items()])
    if _may_have_facts([Slice(cube, written) for cube in copy.written_cubes], earlier):
        source = ", ".join(f"{name}: {each}" for name, each in read.items())
        raise Refusal(
            f"It copies from {quote(source)}, where there are no facts, and so would only clear "
            "its target. If that is meant, use a function of the type delete."
        )


def _may_have_facts(slices: list[Slice], earlier: list[Operation]) -> bool:
    """Says whether the slices have facts now, or an earlier step could bring some there."""
    slices = list(slices)
    for operation in reversed(earlier):
        for origin in [origin for each in slices for origin in _origins(operation, each)]:
            if origin not in slices:
                slices.append(origin)
    return any(each.has_facts() for each in slices)


def _origins(operation: Operation, wanted: Slice) -> Iterator[Slice]:
    """Finds where facts must be for an operation to write into a slice."""
    cube = wanted.cube
    left_out = set(cube.characteristics) - set(operation.level.characteristics)
    replaced = {*left_out, *operation.function.changed}
    written = {
        **operation.filter,
        **exactly(operation.targets),
        **exactly({name: [UNASSIGNED] for name in left_out}),
    }
    kept = {(name, limit) for name, limit in wanted.limits if name not in replaced}
    reaches = all(limit.meets(written.get(name, ANY)) for name, limit in wanted.limits)
    if not (replaced and reaches and cube in operation.written_cubes):
        return
    elsewhere = operation.source
    if (over := operation.function.over) and not operation.function.keys:
        # Only the values that the reference data has receive a share.
        elsewhere = operation.reference
        kept = {(name, limit) for name, limit in wanted.limits if name == over}
    for origin in operation.read_for(cube, elsewhere):
        yield Slice(origin, frozenset(kept.union({**operation.filter, **elsewhere}.items())))
