"""The fields that a kind of data has, and the columns of a file that give them."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Model

from console.kit.files.cells import Type

ModelClass = type[Model]
MOST_SUGGESTED = 200


@dataclass(frozen=True)
class Field:
    name: str
    help: str
    type: Type = Type.TEXT
    required: bool = False
    max_length: int = 255
    names: ModelClass | None = None
    """The model whose names the upload page suggests."""

    def suggestions(self) -> Iterable[str]:
        if not self.names:
            return []
        return self.names._default_manager.values_list("name", flat=True)[:MOST_SUGGESTED]


@dataclass
class Column:
    """A column of the file or, without a place, one value for every row."""

    heading: str
    """The field's name or, without a field, the name under which its values are stored."""
    in_file: str
    """What the user knows it by, and so what messages call it."""
    field: Field | None
    place: int | None = None
    constant: str = ""
    type: Type | None = None
    was_text: bool = False
    """Its stored values are text, and the file's all have `type`. The kind decides which holds."""
