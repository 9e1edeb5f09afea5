"""What the history runs keep from their requests."""

from datetime import datetime

from pydantic import BaseModel

from console.kit.wording import counted
from splitter.engine.component import HarmlessSettings
from splitter.history.index import choice
from splitter.history.rules.batching import Sizes
from splitter.history.rules.scope import Scope


class OrderSettings(HarmlessSettings):
    enterprise: str
    search_server: bool
    """A run keeps to the back end that it started with."""

    def title(self, label: str) -> str:
        return f"{label} of {self.enterprise}"

    @property
    def needs(self) -> list[str]:
        return [choice.OFFER] if self.search_server else []

    @property
    def identity(self) -> object:
        return self.enterprise


class SyncSettings(OrderSettings):
    criteria: str
    scope: Scope
    sizes: Sizes
    index: str
    configuration: str | None

    def title(self, label: str) -> str:
        return f"{label}: {self.criteria}"

    @property
    def identity(self) -> None:
        """Two triggers may run at once, and stage each order once between them."""

    @property
    def default_configuration(self) -> str:
        return self.configuration or ""


class RoundStep(BaseModel):
    last: int
    """The last key that the round has read."""


class ArchiveSettings(OrderSettings):
    older_than: int
    before: datetime

    def title(self, label: str) -> str:
        return f"{label} of {self.enterprise} older than {counted(self.older_than, 'day')}"

    @property
    def identity(self) -> object:
        return [self.enterprise, self.older_than]
