"""Carries out an operation, for one package or for its whole filter, in a few statements a cube."""

from collections import Counter
from collections.abc import Callable, Sequence

from splitter.planning.functions.distribution import distribute
from splitter.planning.functions.fact_sql import Sheet, facts, sums
from splitter.planning.rules import notation
from splitter.planning.rules.filters import ANY, Region, exactly
from splitter.planning.rules.operation import Operation
from splitter.planning.rules.shapes import CUBE, Shape
from splitter.planning.storage import column, literal, reading


def execute(operation: Operation, package: Region, run_id: int) -> Counter[str]:
    counters = Counter(facts_written=0, facts_removed=0)
    for cube in operation.written_cubes:
        if cube.reaches(package):
            sheet = Sheet(cube, operation.level, run_id, counters)
            FUNCTIONS[operation.function.type](operation, sheet, package)
    return counters


def _copy(operation: Operation, sheet: Sheet, package: Region) -> None:
    figures = sheet.own(operation.figures)
    target = [operation.filter, exactly(operation.targets), package]
    sheet.clear(target, figures)
    if cubes := operation.read_for(sheet.cube, operation.source):
        source = [{**operation.filter, **operation.source}, package]
        query = _moved(operation, sheet, cubes, source, figures)
        sheet.add(query, figures, to_nothing=sheet.clears_whole_facts(figures))
        if sheet.left_out:
            sheet.prune(target)


def _repost(operation: Operation, sheet: Sheet, package: Region) -> None:
    source = [operation.filter, operation.source, package]
    for cube in operation.read_for(sheet.cube, operation.source):
        origin = Sheet(cube, operation.level, sheet.run_id, sheet.counters)
        if figures := origin.own(sheet.own(operation.figures)):
            sheet.add(_moved(operation, sheet, [cube], source, figures), figures)
            origin.clear(source, figures)
    if sheet.left_out:
        sheet.prune([operation.filter, exactly(operation.targets), package])


def _moved(
    operation: Operation,
    sheet: Sheet,
    cubes: Sequence[Shape],
    source: Sequence[Region],
    figures: Sequence[str],
) -> str:
    """Writes a query of the source's sums, once under each target."""
    kept = [name for name in sheet.names if name not in operation.targets]
    query = facts(cubes, source, kept, figures)
    summed_over = {name for cube in cubes for name in cube.characteristics}.difference(kept)
    if len(cubes) > 1 or any(len(source[0].get(n, ANY).listed or ()) != 1 for n in summed_over):
        query = sums(query, kept, figures)
    targets = [
        f"unnest({literal(values)}) AS {column(name)}"
        for name, values in operation.targets.items()
        if name != CUBE
    ]
    return f"SELECT * FROM {', '.join([f'({query}) AS source', *targets])}"


def _revalue(operation: Operation, sheet: Sheet, package: Region) -> None:
    raised = {
        name: f"{column(name)} * ((100 + {notation.number(percent, operation.variables):f}) * 0.01)"
        for name, percent in operation.function.percent.items()
    }
    sheet.assign([operation.filter, package], raised)


def _formula(operation: Operation, sheet: Sheet, package: Region) -> None:
    from splitter.planning.rules import formula

    figures = {name: reading(sheet.cube, name, figure=True) for name in operation.level.decimals}
    results = {
        name: formula.translate(text, figures, operation.variables)
        for name, text in operation.function.formula.items()
    }
    sheet.assign([operation.filter, package], results)


def _delete(operation: Operation, sheet: Sheet, package: Region) -> None:
    sheet.clear([operation.filter, package], sheet.own(operation.figures))


FUNCTIONS: dict[str, Callable[[Operation, Sheet, Region], None]] = {
    "copy": _copy,
    "revalue": _revalue,
    "delete": _delete,
    "repost": _repost,
    "distribute": distribute,
    "formula": _formula,
}
