"""What a run that works on a table keeps from its request, and what it finds on the source."""

from typing import Literal

from splitter.sources.connections import OFFER
from splitter.sources.frozen import SourceSettings, SourceStep
from splitter.sources.sql.text import Sql

Action = Literal["update", "delete", "archive"]


class OnTableSettings(SourceSettings):
    """What a table job and its undoing have in common."""

    allow_more_rows: bool = False
    safe_to_repeat: bool = False
    table: str
    action: Action
    to_schema: str = ""
    to_source: str = ""
    """Blank, unless the archive is on another source."""

    @property
    def needs(self) -> list[str]:
        return [OFFER + name for name in (self.source, self.to_source) if name]


class TableSettings(OnTableSettings):
    where: str = ""
    set: dict[str, str] = {}
    children: list[str] = []
    key: list[str] = []
    undo_days: int = 0

    def title(self, label: str) -> str:
        return f"{self.action.capitalize()} {self.table} on {self.source}"

    @property
    def identity(self) -> object:
        values = {name.lower(): Sql.read(each).essence for name, each in self.set.items()}
        table = self.table.lower().replace('"', "").removeprefix("public.")
        return [self.source, table, self.action, Sql.read(self.condition).essence, values]

    @property
    def is_harmless_to_repeat(self) -> bool:
        """A row that is gone is not selected again."""
        return self.action != "update"

    @property
    def days_to_undo(self) -> int:
        return self.undo_days

    @property
    def condition(self) -> str:
        return enclosed(self.where or "true")


class TableStep(SourceStep):
    table: str
    """With its schema, as SQL."""
    key: list[str]
    is_about_one_row: bool = False
    """Whether `where` reads nothing but the row's own columns."""
    is_partitioned: bool = False
    is_tangled: bool = False
    """Whether a row may depend on several of the run's keys, so that their order matters."""


def enclosed(expression: str) -> str:
    """Puts a user's expression between parentheses that nothing in it can close or comment out."""
    return f"({Sql.read(expression).text}\n)"
