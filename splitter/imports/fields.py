"""The fields that a kind of data has, and the columns of a file that give them."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Model

from console.kit.files.survey import Survey, Type
from console.kit.files.table import Batch

ModelClass = type[Model]


@dataclass(frozen=True)
class Field:
    name: str
    help: str
    type: Type = Type.TEXT
    required: bool = False
    max_length: int = 255
    names: ModelClass | None = None
    """The model whose names the upload page suggests."""


@dataclass
class Column:
    """A column of the file or, without a place, one value for every row."""

    heading: str
    field: Field | None
    place: int | None = None
    constant: str = ""
    type: Type | None = None

    def __post_init__(self) -> None:
        self.survey = Survey(self.heading, self.type)

    def cells(self, batch: Batch) -> Sequence[str]:
        return (
            [self.constant] * len(batch.lines) if self.place is None else batch.columns[self.place]
        )
