"""What a user asks for. A form, a command, a job and the API all build one of these."""

import json
import re
from dataclasses import asdict, dataclass, field, fields
from types import GenericAlias
from typing import Any, TypeVar

from console.kit.refusal import Refusal, unknown
from splitter.engine.states import Priority

T = TypeVar("T")

MODES = ("write", "read")
PRIORITIES = {priority.name.lower(): priority for priority in Priority}
RANGES = {
    "chunk_size": (1, 100_000),
    "rate_limit": (1, 10**9),
    "failure_limit": (1, 10**9),
    "take_over": (1, 2**63 - 1),
}
UNSTORABLE = re.compile(r"(?<!\\)(\\\\)*\\u0000|[\ud800-\udfff]")
MAX_TARGETS = 100
MAX_NAME = 100


@dataclass(frozen=True)
class Target:
    """An object type, with its own clause and parameters."""

    name: str
    where: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    component: str
    configuration: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    object_types: list[Target] = field(default_factory=list)
    mode: str = ""
    request_id: str = ""
    priority: str = "normal"
    chunk_size: int | None = None
    rate_limit: int | None = None
    failure_limit: int | None = None
    take_over: int | None = None

    def __post_init__(self) -> None:
        if self.mode not in ("", *MODES):
            raise unknown("mode", self.mode, MODES, "mode")
        if self.priority not in PRIORITIES:
            raise unknown("priority", self.priority, PRIORITIES, "priority")
        for name, (least, most) in RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise Refusal(f"{name} must be from {least} to {most:,}.", name)
        if len(self.object_types) > MAX_TARGETS:
            raise Refusal(f"A request takes at most {MAX_TARGETS} object types.", "object_types")
        if len(self.request_id) > MAX_NAME:
            raise Refusal(f"A request id has at most {MAX_NAME} characters.", "request_id")

    @classmethod
    def load(cls, data: Any) -> "Request":
        if isinstance(data, dict) and isinstance(targets := data.get("object_types"), list):
            named = ({"name": each} if isinstance(each, str) else each for each in targets)
            data = {**data, "object_types": [_build(Target, each, "name") for each in named]}
        return _build(cls, data, "component")

    def dump(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}


def _build(kind: type[T], data: Any, required: str) -> T:
    types: dict[str, Any] = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    if not isinstance(data, dict):
        raise Refusal(f"Expected an object with the keys {', '.join(types)}.")
    for name, value in data.items():
        if name not in types:
            raise unknown("key", name, types, name)
        expected = types[name].__origin__ if isinstance(types[name], GenericAlias) else types[name]
        if value is not None and (not isinstance(value, expected) or isinstance(value, bool)):
            wanted = {str: "text", dict: "an object", list: "a list"}.get(
                expected, "a whole number"
            )
            raise Refusal(f"{name} must be {wanted}.", name)
        if UNSTORABLE.search(json.dumps(value, default=str, ensure_ascii=False)):
            raise Refusal(f"{name} holds a NUL, or bytes that are not UTF-8.", name)
    if not data.get(required):
        raise Refusal(f"{required} is missing.", required)
    return kind(**{name: value for name, value in data.items() if value is not None})
