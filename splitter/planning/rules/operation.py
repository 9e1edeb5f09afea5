"""A function within a step's filter, with every variable filled in."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from console.kit.refusal import Refusal, quote
from splitter.planning.rules import filters, notation
from splitter.planning.rules.definition import Definition
from splitter.planning.rules.filters import ANY, Region, exactly
from splitter.planning.rules.notation import UNASSIGNED, Written
from splitter.planning.rules.shapes import CUBE, Level, Shape

MAX_TARGETS = 1000


class Claim(NamedTuple):
    """What a master lock holds of one cube."""

    cube: Shape
    region: Region
    writes: bool

    def __str__(self) -> str:
        names = [name for name in self.cube.lock_relevant if name in self.region]
        part = ", ".join(f"{name}: {self.region[name]}" for name in names) or "everything"
        return f"{'Writes' if self.writes else 'Reads'} {self.cube.name} ({part})"

    def conflicts_with(self, other: "Claim") -> bool:
        return (
            self.cube.id == other.cube.id
            and (self.writes or other.writes)
            and filters.meet(self.region, other.region, self.cube.lock_relevant)
        )


@dataclass(frozen=True)
class Operation:
    function: Definition
    level: Level
    written_filter: Written
    variables: Written

    @cached_property
    def filter(self) -> Region:
        return filters.region(self.written_filter, self.variables)

    @cached_property
    def source(self) -> Region:
        default = {self.function.over: UNASSIGNED} if self.function.over else {}
        return filters.region(self.function.source or default, self.variables)

    @cached_property
    def reference(self) -> Region:
        return filters.region(self.function.reference, self.variables)

    @cached_property
    def targets(self) -> dict[str, list[str]]:
        """The values that it writes to. A copy leaves out those beyond its filter."""
        written = dict(self.function.target)
        if self.function.keys:
            written[self.function.over] = [value for value, _ in self.function.split_keys]
        targets = {}
        for name, each in written.items():
            terms = notation.resolve(each, self.variables)
            if not all(term.is_single for term in terms):
                raise Refusal(f"A target in {name} must be a value, not a range or an exclusion.")
            values = [str(term.low) for term in terms]
            targets[name] = self.filter.get(name, ANY).among(dict.fromkeys(values))
            outside = [value for value in values if value not in self.filter.get(name, ANY)]
            if outside and not (self.function.type == "copy" and targets[name]):
                raise Refusal(f"Its target {quote(outside[0])} in {name} lies outside the filter.")
        return targets

    @property
    def figures(self) -> list[str]:
        named = [*self.function.key_figures, *self.function.percent, *self.function.formula]
        return list(dict.fromkeys(named or self.level.decimals))

    @property
    def written_cubes(self) -> list[Shape]:
        """Read-only cubes, and those that cannot hold the result, are passed over."""
        return [
            cube
            for cube in self.level.reached(self.filter, exactly(self.targets))
            if cube.real_time
            and set(self.function.changed) <= {*cube.characteristics, CUBE}
            and cube.decimals.keys() & self.figures
        ]

    def read_for(self, cube: Shape, elsewhere: Region) -> list[Shape]:
        """Lists the cubes that give this one its source or reference data."""
        cubes = self.level.reached({**self.filter, **elsewhere})
        return cubes if CUBE in elsewhere else [each for each in cubes if each == cube]

    def claims(self) -> list[Claim]:
        reached = self.level.reached(self.filter)
        claims = [Claim(cube, self.filter, True) for cube in reached if cube.real_time]
        if elsewhere := self.source if self.function.type == "copy" else self.reference:
            read = {
                each.id: each for c in self.written_cubes for each in self.read_for(c, elsewhere)
            }
            claims += [Claim(cube, {**self.filter, **elsewhere}, False) for cube in read.values()]
        return claims

    def new_values(self) -> dict[str, list[str]]:
        """Gives the values that it may write, and that master data need not hold yet."""
        cubes = self.written_cubes
        kept = set(self.level.characteristics)
        if CUBE in self.source:
            sources = self.level.reached(self.source)
            kept = kept.intersection(*(each.characteristics for each in sources))
        unassigned = {name for cube in cubes for name in cube.characteristics} - kept
        values = {name: [UNASSIGNED] for name in unassigned} | self.targets
        return {name: each for name, each in values.items() if name != CUBE}

    def check(self) -> None:
        function = self.function
        function.check(self.level)
        for region in (self.filter, self.source, self.reference, exactly(self.targets)):
            self.level.require_region(region)
        for text in [*function.percent.values(), *function.formula.values()]:
            for variable in notation.VARIABLE.finditer(text):
                notation.number(variable[0], self.variables)
        count = prod(map(len, self.targets.values()))
        if count > MAX_TARGETS:
            raise Refusal(f"It has {count:,} targets, and the limit is {MAX_TARGETS:,}.")
        if function.keys and count != len(function.weights(self.variables)):
            raise Refusal("Each key must name one value, and no value may be named twice.")
        if function.target and filters.meet(self.source, exactly(self.targets), self.source):
            raise Refusal("Its source and its target overlap.")
        if function.type == "repost" and count > 1:
            raise Refusal("A repost has one target.")
        if function.type in ("repost", "distribute"):
            self._check_moved_source()
        if not self.written_cubes:
            raise Refusal("No real-time cube within the filter can hold what it writes.")

    def _check_moved_source(self) -> None:
        for name in self.source:
            if not filters.meet(self.source, self.filter, [name]):
                raise Refusal(f"It clears its source, which in {name} lies outside the filter.")
        for cube in self.level.reached(self.filter, self.source) if CUBE in self.source else []:
            if not cube.real_time:
                raise Refusal(f"It clears its source, but the cube {cube.name} is read-only.")
