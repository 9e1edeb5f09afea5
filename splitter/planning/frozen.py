"""What a run of a sequence keeps from its request."""

import json
from functools import cached_property
from hashlib import sha256
from typing import Self

from django.contrib.auth.models import User
from pydantic import BaseModel

from splitter.engine.component import HarmlessSettings, Settings
from splitter.engine.models import Run
from splitter.planning.rules.definition import Definition
from splitter.planning.rules.notation import Written
from splitter.planning.rules.operation import Claim, Operation
from splitter.planning.rules.packaging import Packaging
from splitter.planning.rules.shapes import Level, Shape


class FrozenStep(BaseModel):
    label: str
    function: Definition
    level: Level
    filter: Written
    packaging: Packaging


class SequenceSettings(Settings):
    sequence: str
    provider: str
    variant: str
    owner: str
    """The user whose own variant it is, if it is anyone's."""
    variables: Written
    whole: bool
    """Whether all steps are saved at once, without packaging."""
    steps: list[FrozenStep]
    records_changes: bool = False
    """Runs that release 0.1.0 has started do not, and so cannot be undone."""

    def title(self, label: str) -> str:
        return ", ".join(filter(None, [f"Sequence {self.sequence}", self.variant]))

    @property
    def identity(self) -> object:
        """Packaging changes no result. Other values may mean other data, as the lock will tell."""
        return [self.sequence, self.variables]

    @property
    def labels(self) -> list[str]:
        """Those of the run's steps."""
        return ["Whole sequence"] if self.whole else [step.label for step in self.steps]

    @cached_property
    def operations(self) -> list[Operation]:
        return [
            Operation(each.function, each.level, each.filter, self.variables) for each in self.steps
        ]

    @property
    def claims(self) -> list[Claim]:
        found = [claim for each in self.operations for claim in each.claims()]
        return [claim for place, claim in enumerate(found) if claim not in found[:place]]

    @property
    def cubes(self) -> list[Shape]:
        """Those that it may write to."""
        return list({claim.cube.id: claim.cube for claim in self.claims if claim.writes}.values())

    def may_be_run_by(self, user: User | None) -> bool:
        return self.owner in ("", user and user.username)

    def following_the_owner(self, run: Run) -> Self:
        """Takes the owner's present name from the run, which only they can have started."""
        if self.owner and run.user:
            return self.model_copy(update={"owner": run.user.username})
        return self


class UndoSettings(HarmlessSettings):
    run: int
    cubes: list[Shape]
    """Those that the run has changed, as they are now."""
    claimed_by: int
    """The run of a sequence whose filters hold all the facts. Undoing an undo, it is not `run`."""
    records_changes: bool = True

    def title(self, label: str) -> str:
        return f"Undo of run {self.run}"

    @property
    def identity(self) -> object:
        return self.run

    @property
    def undone_run(self) -> int:
        return self.run


class Packages(BaseModel):
    """How a step is cut. Without a characteristic it is one subjob."""

    characteristic: str = ""
    packages: list[list[str]] = [[]]
    """Each package's values."""

    def subject(self, label: str) -> str:
        """Names what the step's keys stand for.

        Two steps' package numbers mean the same only if their packages have the same values.
        """
        text = json.dumps(self.model_dump(), sort_keys=True)
        return f"{label[:200]} {sha256(text.encode()).hexdigest()[:32]}"
