"""What a link is, apart from its model, and what a sync keeps of that."""

from pydantic import BaseModel, ConfigDict

from splitter.sources.frozen import SourceSettings


class Definition(BaseModel):
    """The keys of a link that decide which rows are read and written, and what they mean."""

    model_config = ConfigDict(frozen=True)

    source: str
    table: str
    kind: str
    direction: str = "in"
    map: dict[str, str] = {}
    set: dict[str, str] = {}
    leave_out: list[str] = []
    columns: list[str] = []
    where: str = ""
    write_back: dict[str, str] = {}
    time_zone: str = ""
    only: dict[str, str] = {}


class SyncSettings(SourceSettings):
    allow_more_rows: bool = False
    safe_to_repeat: bool = True
    link: str
    link_id: int
    definition: Definition
    only_write_back: bool = False
    only_changes: bool = False
    records_overdue: bool = False
    further_needs: list[str] = []

    def title(self, label: str) -> str:
        return f"Write back to {self.link}" if self.only_write_back else f"Sync {self.link}"

    @property
    def identity(self) -> None:
        """A command must not be refused because the link is just keeping in step by itself.

        Each chunk locks its rows before it reads them, so two syncs may work at once.
        """

    @property
    def needs(self) -> list[str]:
        return [*super().needs, *self.further_needs]
