"""What an SQL job's run keeps from its request."""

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
