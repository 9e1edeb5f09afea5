"""A link's keys: texts that the table and the console's stored rows spell in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from console.kit.sql import literal
from splitter.engine.keys import Keys
from splitter.links.linkage import Linkage

LONGEST_PART = 256
"""Longer than any field of a key may be, and short enough for an index."""


@dataclass(frozen=True)
class Key:
    """Its methods write SQL, and are given SQL for the text of each field."""

    linkage: Linkage
    fields: Sequence[str]
    """Those that columns give."""
    constants: Mapping[str, str]
    """The others, which are the same for all of the link's rows."""

    def part(self, field: str, text: str) -> str:
        if field in self.linkage.folded:
            text = f'lower({text} COLLATE "default")'
        return f"coalesce({text}, {literal(self.linkage.blank)})"

    def text(self, texts: Mapping[str, str]) -> str:
        parts = [
            f'left({self.part(name, texts[name])}, {LONGEST_PART}) COLLATE "C"'
            for name in self.fields
        ]
        return parts[0] if len(parts) == 1 else f"ARRAY[{', '.join(parts)}]::text"

    def among(self, texts: Mapping[str, str], keys: Keys, id: str = "", id_type: str = "") -> str:
        """Gives the condition for the rows of these keys. With `id`, an index can find them."""
        listed = literal(keys.literal)
        whole = f"{self.text(texts)} = ANY({listed}::text[])"
        if not id or self.fields[-1] != "id" or _hide_an_id(keys):
            return whole
        if len(self.fields) > 1:
            ids = f"SELECT (unnest({listed}::text[])::text[])[{len(self.fields)}]::{id_type}"
            return f"{id} IN ({ids}) AND {whole}"
        by_id = f"{id} = ANY({listed}::{id_type}[])"
        # Such values may be equal although they are spelled differently.
        return f"{by_id} AND {whole}" if id_type in ("citext", "numeric") else by_id


def _hide_an_id(keys: Keys) -> bool:
    """Says whether any is of rows whose id is empty, or was cut short."""
    if max(map(len, keys), default=0) >= LONGEST_PART:
        return True
    return '"' in keys.literal and any(not key or key.endswith(',""}') for key in keys)


def keys_of(texts: Sequence[str]) -> Keys:
    return Keys.of(texts, "text")


def any_of(keys: Keys) -> str:
    return f"ANY({literal(keys.literal)}::text[])"
