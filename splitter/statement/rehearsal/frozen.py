"""What a rehearsal keeps from its request, and what it finds."""

from typing import Any

from pydantic import BaseModel

from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.models import Run
from splitter.sources.frozen import SourceSettings
from splitter.sources.source_component import SourceComponent


def rehearsable(name: str) -> SourceComponent[Any]:
    work = component.find(name)
    if not (isinstance(work, SourceComponent) and work.can_be_rehearsed):
        raise Refusal(f"Only work on a data source can be rehearsed, and this is {name}.")
    return work


class RehearsalSettings(SourceSettings):
    """It also holds all the settings of the component that it rehearses."""

    rehearses: str = "statement"
    takes_over: int | None = None
    """The run whose done keys are left out of the count."""
    only_counts: bool = False

    @property
    def rehearsed(self) -> SourceSettings:
        return rehearsable(self.rehearses).settings_type.model_validate(self.model_dump())

    def title(self, label: str) -> str:
        own_label = rehearsable(self.rehearses).label or self.rehearses
        return (
            f"{'Count' if self.only_counts else 'Rehearsal'} of {self.rehearsed.title(own_label)}"
        )

    @property
    def needs(self) -> list[str]:
        return [f"component {self.rehearses}", *self.rehearsed.needs]

    @property
    def identity(self) -> None:
        """Rehearsals change nothing, and so may overlap."""


class PlannedTask(BaseModel):
    server: str
    planned: int


class Report(BaseModel):
    rows: int
    key_type: str
    chunks: int
    select_seconds: float
    warnings: list[str]
    triggers: list[str] = []
    # The rest is known only if there was a chunk to try.
    plan: str = ""
    chunk_keys: int = 0
    chunk_seconds: float = 0
    rows_affected: int | None = None
    counters: dict[str, int] = {}
    tasks: list[PlannedTask] = []
    estimated_seconds: float = 0
    sizes_itself: bool = False
    suggested_chunk_size: int = 0
    is_dealt: bool = False
    wal_bytes: int | None = None
    growth_bytes: int | None = None

    @classmethod
    def of(cls, run: Run) -> "Report | None":
        step = run.steps.first()
        return cls.model_validate(step.context) if step else None
