"""What a run on records keeps from its request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from console.kit.refusal import some
from splitter.engine.component import Settings
from splitter.engine.request import Request


class FrozenTarget(BaseModel):
    """An object type, which is one step of the run."""

    id: int
    name: str
    where: str
    parameters: dict[str, Any]

    @property
    def subject(self) -> str:
        """By number, because an object type can be renamed."""
        return f"object type {self.id}"


class RecordSettings(Settings):
    targets: Sequence[FrozenTarget]
    staged_under: str = ""
    """The request id, in read mode."""

    def title(self, label: str) -> str:
        return f"{label}: {some([target.name for target in self.targets], 4) or self.staged_under}"

    def request_again(self, request: Request) -> Request:
        """Gives the request in write mode.

        The first run has staged rows under its request id, and the second replaces them.
        """
        return (
            replace(request, mode="write") if request.request_id and not request.mode else request
        )

    @property
    def identity(self) -> object:
        targets = [[each.id, each.where.split(), each.parameters] for each in self.targets]
        return [targets, self.staged_under]


class TargetStep(BaseModel):
    target: int
    """Its place among the run's targets."""
