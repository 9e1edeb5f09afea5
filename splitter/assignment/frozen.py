"""What assignment runs and their undoing keep from their requests."""

from collections.abc import Sequence

from splitter.assignment.rules.specs import PersonSpec, RuleSpec
from splitter.engine.component import HarmlessSettings
from splitter.records.frozen import FrozenTarget, RecordSettings


class AssignmentTarget(FrozenTarget):
    rules: list[RuleSpec]
    default_owner: int | None


class AssignmentSettings(RecordSettings, HarmlessSettings):
    targets: Sequence[AssignmentTarget]
    reporting: bool
    people: list[PersonSpec]

    def title(self, label: str) -> str:
        return super().title(label) + (" (reporting)" if self.reporting else "")


class RevertSettings(HarmlessSettings):
    run: int

    def title(self, label: str) -> str:
        return f"Undo of run {self.run}"

    @property
    def undone_run(self) -> int:
        return self.run
