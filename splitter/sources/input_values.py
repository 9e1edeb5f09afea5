"""A job's inputs as values of the SQL on a source."""

from collections.abc import Iterable

from console.kit.refusal import Refusal, suggest
from splitter.engine.inputs import Input, Inputs
from splitter.engine.keys import Keys
from splitter.sources.sql.text import Bound, Sql

TYPES = {"integer": "bigint", "decimal": "numeric", "timestamp": "timestamptz"}
LONG_LIST = 100


def bound(inputs: Inputs) -> dict[str, Bound]:
    return {name: _bound(each) for name, each in inputs.items()}


def require_declared(texts: Iterable[str], inputs: Inputs, has_ids: bool) -> None:
    """Refuses a `:name` that is no input, and an input that no SQL uses.

    Whoever gives such an input would take it to narrow the work, and it would not.
    """
    statements = [Sql.read(text) for text in texts]
    if has_ids and "ids" in inputs:
        raise Refusal("An input cannot be named ids. That name is the keys of a chunk.", "inputs")
    for name in sorted({name for each in statements for name in each.variables}):
        if name not in inputs and not (has_ids and name == "ids"):
            raise Refusal(
                f":{name} is not among the job's inputs. {suggest(name, inputs)}", "inputs"
            )
    for name in inputs:
        if not any(name in each.names for each in statements):
            raise Refusal(f"The input {name} is not used. Write :{name} in the SQL.", "inputs")


def _bound(given: Input) -> Bound:
    type = TYPES.get(given.element_type, given.element_type)
    if given.is_list:
        keys = Keys.of(given.texts) if type == "text" else Keys.joined(given.texts)
        is_long = keys.size > LONG_LIST
        # These may meet a column of either size. Larger ones would not fit the smaller type.
        adapts = is_long and type == "bigint" and all(map(_is_small, given.texts))
        return Bound(keys.literal, f"{type}[]", is_long, takes_compared_type=adapts)
    # Like a literal, a small number is an integer, and a text has the type of what it meets. So
    # they also serve for a date's days, an enum or citext.
    if type == "bigint" and _is_small(given.texts[0]):
        type = "integer"
    return Bound(given.texts[0], "" if type == "text" else type)


def _is_small(integer: str) -> bool:
    return abs(int(integer)) < 2**31
