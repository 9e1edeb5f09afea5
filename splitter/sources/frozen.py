"""What every run on a data source keeps from its request."""

from pydantic import BaseModel

from splitter.engine.component import Settings
from splitter.sources.connections import OFFER
from splitter.sources.sql.key_type import KeyType


class SourceSettings(Settings):
    """Beside the source, these are the fields of the form `Limits`."""

    source: str
    allow_more_rows: bool
    safe_to_repeat: bool
    lock_timeout: float
    statement_timeout: float
    select_timeout: float
    max_replica_lag: float
    max_active_connections: int | None
    ignore_replicas: list[str] = []

    @property
    def is_harmless_to_repeat(self) -> bool:
        return self.safe_to_repeat

    @property
    def needs(self) -> list[str]:
        return [OFFER + self.source]


class SourceStep(BaseModel):
    source_type: str | tuple[str, ...]
    """The type of the keys on the source, or that of each of their columns."""
    select: str = ""
    """The selection as it was evaluated, because a user's code may write it anew each time."""
    staging: str = ""
    """Ties the step's chunks to their receipts."""
    tables: list[int] = []
    """The OIDs of the tables that the work is known to change."""

    @property
    def key_type(self) -> KeyType:
        types = self.source_type
        return KeyType((types,) if isinstance(types, str) else types)
