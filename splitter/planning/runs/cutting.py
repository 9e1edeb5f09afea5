"""Finds a step's values, and cuts them into packages."""

from functools import cache

from splitter.planning import storage
from splitter.planning.frozen import Packages
from splitter.planning.models import Value
from splitter.planning.rules import packaging
from splitter.planning.rules.filters import ANY, Region
from splitter.planning.rules.notation import UNASSIGNED
from splitter.planning.rules.operation import Operation
from splitter.planning.rules.packaging import Packaging
from splitter.planning.rules.shapes import Level


def values_of(name: str, level: Level, within: Region, origin: str) -> list[str]:
    """Finds the values to package by.

    Only this characteristic's restriction counts, or a copy would miss values of its source.
    """
    if origin == packaging.CUBES:
        values = storage.present(level.cubes, name)
    else:
        values = set(Value.objects.of(name))
        values.update(UNASSIGNED for cube in level.cubes if name not in cube.characteristics)
    return within.get(name, ANY).among(values)


def cut(operation: Operation, how: Packaging) -> Packages:

    @cache
    def values(name: str) -> list[str]:
        return values_of(name, operation.level, operation.filter, how.values_from)

    name = how.characteristic if how.type == packaging.CONFIGURED else ""
    if how.type == packaging.AUTOMATIC:
        obstacles = operation.function.obstacles(operation.level)
        permitted = (each for each, why in obstacles.items() if not why)
        name = packaging.propose(permitted, lambda each: len(values(each)), how.packages)
    if not name:
        return Packages()
    dealt = packaging.deal(values(name), how.count(len(values(name))))
    return Packages(characteristic=name, packages=dealt)
