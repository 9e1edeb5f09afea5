"""What a step could be packaged by, for whoever sets it up."""

from dataclasses import dataclass, field

from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.planning.models import SequenceStep
from splitter.planning.rules import filters, notation, packaging
from splitter.planning.runs.cutting import values_of


@dataclass
class Advice:
    step: SequenceStep
    counts: dict[str, int] = field(default_factory=dict)
    """Of the permitted characteristics' values."""
    obstacles: dict[str, str] = field(default_factory=dict)
    proposal: str = ""
    is_estimate: bool = False
    problem: str = ""

    @property
    def outcome(self) -> str:
        how = self.step.packing
        chosen = {packaging.AUTOMATIC: self.proposal, packaging.CONFIGURED: how.characteristic}
        if (name := chosen.get(how.type, "")) in self.counts:
            return f"{counted(how.count(self.counts[name]), 'package')} by {name}"
        return (
            "Choose a permitted characteristic"
            if how.type == packaging.CONFIGURED
            else "One subjob"
        )


def advise(step: SequenceStep) -> Advice:
    """Works out what a step could be packaged by.

    A restriction that holds a variable is counted as if it were not there.
    """
    assert step.function
    try:
        level = step.function.aggregation_level.freeze()
        obstacles = step.function.definition.obstacles(level)
        known = {n: each for n, each in step.filter.items() if not notation.variables_in({n: each})}
        region = filters.region(known, {})
        level.require_characteristics(step.filter)
    except Refusal as refusal:
        return Advice(step, problem=str(refusal))
    counts = {
        name: len(values_of(name, level, region, step.values_from))
        for name, obstacle in obstacles.items()
        if not obstacle
    }
    return Advice(
        step,
        counts,
        {name: obstacle for name, obstacle in obstacles.items() if obstacle},
        packaging.propose(counts, counts.__getitem__, step.packages),
        is_estimate=bool(counts.keys() & step.filter.keys() - known.keys()),
    )
