"""Which characteristic a step may be packaged by, and how its values are dealt."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from hashlib import sha256

from console.kit.refusal import Refusal, quote
from splitter.planning.rules.notation import in_order
from splitter.planning.rules.shapes import CUBE, Level, Shape

MAX_PACKAGES = 1000
MAX_VALUES = 100_000
NONE, AUTOMATIC, CONFIGURED = "none", "automatic", "configured"
MASTER_DATA, CUBES = "master_data", "cubes"
_OVERRIDE = re.compile(
    r"(?:none|(?P<packages>[1-9][0-9]{0,5}) packages?|(?P<size>[1-9][0-9]{0,5}) per (?P<by>.+?))"
    r"(?: from (?P<origin>cubes|master data))?"
)


@dataclass(frozen=True)
class Packaging:
    type: str = NONE
    packages: int = 1
    characteristic: str = ""
    values_per_package: int = 1
    values_from: str = MASTER_DATA

    def __str__(self) -> str:
        """Writes it as `override` reads it."""
        origin = " from cubes" if self.values_from == CUBES else ""
        return {
            NONE: "none",
            AUTOMATIC: f"{self.packages} packages{origin}",
            CONFIGURED: f"{self.values_per_package} per {self.characteristic}{origin}",
        }[self.type]

    def override(self, text: str) -> "Packaging":
        if not (match := _OVERRIDE.fullmatch(" ".join(text.split()))):
            raise Refusal(
                f"{quote(text)} is no packaging. Write “none”, “8 packages” or “10 per account”, "
                "and if you like “from cubes” or “from master data” after it."
            )
        own = replace(self, values_from=(match["origin"] or self.values_from).replace(" ", "_"))
        if match["size"]:
            size = int(match["size"])
            return replace(
                own, type=CONFIGURED, characteristic=match["by"], values_per_package=size
            )
        if int(match["packages"] or 0) > MAX_PACKAGES:
            raise Refusal(f"A step has at most {MAX_PACKAGES:,} packages.")
        return replace(
            own, type=AUTOMATIC if match["packages"] else NONE, packages=int(match["packages"] or 1)
        )

    def count(self, values: int) -> int:
        if self.type == AUTOMATIC:
            return min(self.packages, values)
        return -(-values // self.values_per_package)


def obstacles(
    level: Level,
    changed: Collection[str] = (),
    read_across: Collection[str] = (),
    crossed: Collection[Shape] = (),
) -> dict[str, str]:
    """Says why each of the level's characteristics is not permitted, or nothing where it is.

    `crossed` are the cubes between which the function carries data.
    """

    def obstacle(name: str) -> str:
        if name in changed:
            return "the function changes it"
        if name in read_across:
            return "the function reads across it"
        if name == CUBE:
            return "it only tells the cubes apart"
        for cube in level.cubes:
            if cube.real_time and name in cube.characteristics and name not in cube.lock_relevant:
                return f"it is not lock-relevant in the cube {cube.name}"
        for cube in crossed:
            if name not in cube.characteristics:
                return f"the function reads across it, since the cube {cube.name} lacks it"
        return ""

    return {name: obstacle(name) for name in level.characteristics}


def propose(permitted: Iterable[str], count: Callable[[str], int], packages: int) -> str:
    """Chooses a characteristic: the first with more values than packages, else the one with most,
    else none.
    """
    counts = {}
    for name in permitted:
        counts[name] = count(name)
        if counts[name] > packages:
            return name
    return max(counts, key=counts.__getitem__, default="")


def deal(values: Iterable[str], packages: int) -> list[list[str]]:
    """Deals values to packages.

    A hash shuffles them, so that every server, and every version of Python, deals alike.
    """
    if packages > MAX_PACKAGES:
        raise Refusal(
            f"It would have {packages:,} packages, and the limit is {MAX_PACKAGES:,}. "
            "Put more values in each."
        )
    shuffled = sorted(values, key=lambda value: sha256(value.encode()).digest())
    return [in_order(shuffled[start::packages]) for start in range(packages)]
