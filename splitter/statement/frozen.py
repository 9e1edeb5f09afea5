"""What an SQL job's run keeps from its request, and what a rehearsal finds."""

from pydantic import BaseModel

from splitter.sources.frozen import SourceSettings
from splitter.sources.sql.text import Sql

TITLE_LENGTH = 60


class StatementSettings(SourceSettings):
    select: str
    statement: str
    recheck: bool = True

    def title(self, label: str) -> str:
        words = " ".join(self.statement.split())
        shown = f"{words[:TITLE_LENGTH]}…" if len(words) > TITLE_LENGTH else words
        return f"SQL on {self.source}: {shown}"

    @property
    def identity(self) -> object:
        return [self.source, Sql.read(self.select).essence, Sql.read(self.statement).essence]


class RehearsalSettings(StatementSettings):
    takes_over: int | None = None
    """The run whose done keys are left out of the count."""

    def title(self, label: str) -> str:
        return f"Rehearsal of {super().title(label)}"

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
    # The rest is known only if there was a chunk to try.
    plan: str = ""
    chunk_keys: int = 0
    chunk_seconds: float = 0
    rows_affected: int | None = None
    tasks: list[PlannedTask] = []
    estimated_seconds: float = 0
    suggested_chunk_size: int = 0
