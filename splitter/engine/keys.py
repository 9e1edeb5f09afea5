import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from psycopg import postgres
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import Format

from console.kit.batches import batched

KEY_TYPES = {"bigint": "int8", "text": "text", "uuid": "uuid"}
ELEMENT = re.compile(r'"(?:[^"\\]|\\.)*+"|[^,]+', re.DOTALL)
PLAIN = re.compile(r"[\w.@/:+-]++(?:\0[\w.@/:+-]++)*+")
"""Texts, with NUL between them, that need no quotes in an array."""


@dataclass(frozen=True)
class Keys(Sequence[Any]):
    """A chunk's keys. SQL takes `literal` as it is, so Python parses it only when asked."""

    literal: str
    size: int
    type: str = "bigint"
    position: int = 0
    round: int = 0

    @classmethod
    def of(cls, values: Sequence[Any], type: str = "bigint") -> "Keys":
        texts = list(map(str, values))
        if (
            PLAIN.fullmatch(joined := "\0".join(texts))
            and "\0null\0" not in f"\0{joined.lower()}\0"
        ):
            return cls.joined(texts, type)
        literal = Transformer().get_dumper(texts, PyFormat.TEXT).dump(texts)
        return cls(bytes(literal or b"").decode(), len(texts), type)

    @classmethod
    def joined(cls, elements: Sequence[str], type: str = "bigint") -> "Keys":
        """Makes keys of texts that are valid elements of an array as they are.

        It is much faster than `of`.
        """
        return cls("{" + ",".join(elements) + "}", len(elements), type)

    @classmethod
    def cut(cls, values: Iterable[Any], size: int, type: str = "bigint") -> Iterator["Keys"]:
        for part in batched(values, size):
            yield cls.of(part, type)

    @cached_property
    def values(self) -> list[Any]:
        if self.type == "text" and '"' not in self.literal:
            return self.elements
        array = postgres.types[KEY_TYPES[self.type]].array_oid
        return Transformer().get_loader(array, Format.TEXT).load(self.literal.encode())

    @cached_property
    def elements(self) -> list[str]:
        """The keys as they stand in the literal, perhaps between quotes."""
        inner = self.literal[1:-1]
        return ELEMENT.findall(inner) if '"' in inner or not inner else inner.split(",")

    @property
    def texts(self) -> list[str]:
        return [str(key) for key in self.values] if '"' in self.literal else self.elements

    def part(self, start: int, stop: int | None = None) -> "Keys":
        if start == 0 and (stop is None or stop >= self.size):
            return self
        keys = Keys.joined(self.elements[start:stop], self.type)
        return Keys(keys.literal, keys.size, self.type, self.position + start, self.round)

    def without(self, texts: Collection[str]) -> "Keys":
        """Gives the other keys, in their order."""
        if not texts:
            return self
        left_out = set(texts)
        pairs = zip(self.texts, self.elements, strict=True)
        keys = Keys.joined([element for text, element in pairs if text not in left_out], self.type)
        return Keys(keys.literal, keys.size, self.type, self.position, self.round)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)
