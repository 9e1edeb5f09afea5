"""Cubes and aggregation levels, as a run freezes them."""

from collections.abc import Iterable
from dataclasses import dataclass

from console.kit.refusal import require_known
from splitter.planning.rules.filters import ANY, Region
from splitter.planning.rules.notation import UNASSIGNED

CUBE = "cube"
"""The characteristic that tells a multiprovider's cubes apart."""


@dataclass(frozen=True)
class Shape:
    """A cube."""

    id: int
    name: str
    real_time: bool
    characteristics: list[str]
    lock_relevant: list[str]
    decimals: dict[str, int]
    """Of each key figure."""

    def constant(self, characteristic: str) -> str:
        """Gives what all its facts have for a characteristic that it does not store."""
        return self.name if characteristic == CUBE else UNASSIGNED

    def losses_since(self, before: "Shape") -> list[str]:
        """Names the characteristics and key figures that are gone, or have fewer decimals."""
        gone = [name for name in before.characteristics if name not in self.characteristics]
        return gone + [
            name for name, n in before.decimals.items() if self.decimals.get(name, -1) < n
        ]

    def reaches(self, *regions: Region) -> bool:
        return all(
            name in self.characteristics or self.constant(name) in restriction
            for region in regions
            for name, restriction in region.items()
        )


@dataclass(frozen=True)
class Level:
    """On a multiprovider, its characteristics end with `cube`."""

    characteristics: list[str]
    cubes: list[Shape]

    @classmethod
    def whole(cls, cubes: list[Shape], several: bool) -> "Level":
        names = dict.fromkeys(name for cube in cubes for name in cube.characteristics)
        return cls([*names, CUBE] if several else list(names), cubes)

    @property
    def decimals(self) -> dict[str, int]:
        return {name: places for cube in self.cubes for name, places in cube.decimals.items()}

    def reached(self, *regions: Region) -> list[Shape]:
        return [cube for cube in self.cubes if cube.reaches(*regions)]

    def require_characteristics(self, names: Iterable[str]) -> None:
        require_known("characteristic", names, self.characteristics)

    def require_figures(self, names: Iterable[str]) -> None:
        require_known("key figure", names, self.decimals)

    def require_region(self, region: Region) -> None:
        self.require_characteristics(region)
        cubes = [cube.name for cube in self.cubes]
        require_known("cube", sorted(region.get(CUBE, ANY).values), cubes)
