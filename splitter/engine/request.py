"""What a user asks for. A form, a command, a job and the API all build one of these.

Its fields are declared here alone. The API takes the class as it is, and the form and the command
read their limits and help from it.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, field, fields
from functools import wraps
from typing import Annotated, Any, Literal, TypeVar, get_args

import pydantic
from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationInfo
from pydantic_core import ErrorDetails

from console.kit.refusal import Refusal, unknown

T = TypeVar("T")

Mode = Literal["", "write", "read"]
PriorityName = Literal["urgent", "high", "normal", "low"]
MODES, PRIORITIES = get_args(Mode)[1:], get_args(PriorityName)
MAX_NAME = 100
UNSTORABLE = re.compile(r"(?<!\\)(\\\\)*\\u0000|[\ud800-\udfff]")
# Only some components take these, and the engine does nothing with them but pass them on.
OPTIONAL_KEYS = ("object_types", "mode", "request_id")
WRONG_TYPES = {
    "int": "a whole number",
    "finite": "a whole number",
    "string": "text",
    "dict": "an object",
    "list": "a list",
}


def _require_storable(value: object) -> object:
    if UNSTORABLE.search(json.dumps(value, default=str, ensure_ascii=False)):
        raise ValueError("holds a NUL, or bytes that are not UTF-8")
    return value


def _require_number(value: object, info: ValidationInfo) -> object:
    """Refuses what only looks like a number.

    The API also takes a number in quotes, which is how a shell script may write it.
    """
    is_from_the_api = "request" in (info.context or {})
    if isinstance(value, bool) or (isinstance(value, str) and not is_from_the_api):
        raise ValueError("must be a whole number")
    return value


def _number(most: int, description: str) -> Any:
    return Field(ge=1, le=most, description=description)


def _refusing(kind: type[T]) -> type[T]:
    """Makes a class's constructor raise a Refusal, as all else does that is given wrong input."""
    build: Callable[..., None] = kind.__init__

    @wraps(build)
    def build_or_refuse(*args: Any, **kwargs: Any) -> None:
        with _as_refusal():
            build(*args, **kwargs)

    kind.__init__ = build_or_refuse  # type: ignore[method-assign]
    return kind


Text = Annotated[str, BeforeValidator(_require_storable)]
Parameters = Annotated[dict[str, Any], BeforeValidator(_require_storable)]
WHOLE = BeforeValidator(_require_number)
NO_OTHER_KEYS = ConfigDict(extra="forbid")


@_refusing
@pydantic.dataclasses.dataclass(frozen=True, config=NO_OTHER_KEYS)
class Target:
    """An object type, with its own clause and parameters."""

    name: Annotated[Text, Field(min_length=1)]
    where: Text = ""
    parameters: Parameters = field(default_factory=dict)


@_refusing
@pydantic.dataclasses.dataclass(frozen=True, config=NO_OTHER_KEYS)
class Request:
    component: Annotated[Text, Field(min_length=1, examples=["assignment"])]
    configuration: Text = ""
    parameters: Parameters = field(default_factory=dict)
    object_types: Annotated[list[Target], Field(max_length=100)] = field(default_factory=list)
    mode: Mode = ""
    request_id: Annotated[Text, Field(max_length=MAX_NAME)] = ""
    priority: PriorityName = "normal"
    chunk_size: Annotated[
        int | None, _number(100_000, "Keys in one commit. Default: the component's own."), WHOLE
    ] = None
    rate_limit: Annotated[
        int | None, _number(10**9, "Rows a second, over all servers. Default: no limit."), WHOLE
    ] = None
    failure_limit: Annotated[
        int | None,
        _number(10**9, "The run stops at this many failed rows. Default: RunFailureLimit."),
        WHOLE,
    ] = None
    take_over: Annotated[
        int | None,
        _number(
            2**63 - 1, "The number of a run: leave out the keys that it has done. Default: none."
        ),
        WHOLE,
    ] = None

    @classmethod
    def load(cls, data: Any) -> "Request":
        """Reads a request from JSON.

        Null values are ignored, and an object type may be given by its name alone.
        """
        if isinstance(data, dict) and isinstance(targets := data.get("object_types"), list):
            named = ({"name": each} if isinstance(each, str) else each for each in targets)
            data = {**data, "object_types": [_without_nulls(each, TARGET_KEYS) for each in named]}
        with _as_refusal():
            return _READER.validate_python(_without_nulls(data, KEYS))

    def dump(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}


_READER = TypeAdapter(Request)
KEYS = [each.name for each in fields(Request)]
TARGET_KEYS = [each.name for each in fields(Target)]
_PROPERTIES = _READER.json_schema()["properties"]
RANGES: dict[str, tuple[int, int]] = {
    name: (option["minimum"], option["maximum"])
    for name in KEYS
    for option in _PROPERTIES[name].get("anyOf", [])
    if "maximum" in option
}
"""The least and the most, for each key that is a number."""


def help_for(key: str) -> str:
    return str(_PROPERTIES[key]["description"])


def _without_nulls(data: Any, keys: list[str]) -> Any:
    """Leaves a misspelt key in, so that it is refused."""
    if not isinstance(data, dict):
        return data
    return {str(name): each for name, each in data.items() if each is not None or name not in keys}


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except pydantic.ValidationError as invalid:
        # A misspelt key explains a missing one, and so goes first.
        errors = sorted(invalid.errors(), key=lambda each: each["type"] == "missing")
        raise refusal_for(errors[0], invalid.title) from None


def refusal_for(error: ErrorDetails, within: str = "Request") -> Refusal:
    """Words pydantic's complaint as a sentence that names the key."""
    place, kind = error["loc"], error["type"]
    if place[-1:] == ("[key]",):
        return Refusal("The name of each parameter must be text.", "parameters")
    in_a_target = within == Target.__name__ or len(place) > 1
    keys = TARGET_KEYS if in_a_target else KEYS
    if kind == "dataclass_type" or not place:
        return Refusal(f"Expected an object with the keys {', '.join(keys)}.")
    name = keys[place[-1]] if isinstance(place[-1], int) else place[-1]  # Given by position.
    if kind == "unexpected_keyword_argument":
        return unknown("key", name, keys, name)
    if kind == "literal_error":
        return unknown(name, str(error["input"]), MODES if name == "mode" else PRIORITIES, name)
    if kind in ("missing", "string_too_short", "too_short"):
        problem = "is missing"
    elif kind in ("greater_than_equal", "less_than_equal"):
        problem = "must be from {} to {:,}".format(*RANGES[name])
    elif kind in ("too_long", "string_too_long"):
        problem = f"is longer than the limit of {error['ctx']['max_length']}"
    elif kind == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        problem = f"must be {WRONG_TYPES.get(kind.partition('_')[0], 'of another type')}"
    return Refusal(f"{name} {problem}.", name)
