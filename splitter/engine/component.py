"""The one interface between the engine and the work. Apps register theirs in `components.py`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from django import forms
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet

from console.kit.forms import bind
from console.kit.refusal import Refusal, unknown
from splitter.engine.keys import Keys
from splitter.engine.request import Request

if TYPE_CHECKING:
    from django.contrib.auth.models import User

    from splitter.engine.models import Chunk, Run, Step

C = TypeVar("C", bound="Component")

registry: dict[str, "Component"] = {}


@dataclass
class Selection:
    """A step's keys, and the context that `process` finds on the step.

    `keys` is a query of one column, or sorted, distinct keys cut to `run.chunk_size`.
    """

    label: str
    keys: QuerySet[Any, Any] | Iterable[Keys]
    context: dict[str, Any] = field(default_factory=dict)
    key_type: str = "bigint"
    chunk_size: int | None = None
    """Set it where a chunk's size has a meaning that neither a job nor a rate limit may change."""
    split: Literal["by rows", "by keys", "in order"] = "by rows"
    """By keys, each is worth a task whatever the threshold. In order, there is one task."""
    of: int = 1
    """How many steps the run will have, if that is known. Each is an equal part of its percent."""
    subject: str = ""
    """What the keys stand for, where the label may change or does not say. A take-over leaves out
    the keys that earlier steps of the same subject have done."""


@dataclass
class Result:
    counters: Mapping[str, int] = field(default_factory=dict)
    failed: dict[Any, str] = field(default_factory=dict)
    """Keys whose work was not saved, each with its error. They can be retried."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Things passed over on purpose, each with its reason. They are listed, and fail nothing."""
    left: int = 0
    """How many keys at the chunk's end were not tried, because the failure limit was reached."""
    unmatched: list[str] = field(default_factory=list)
    """Keys that the selection no longer finds. They were left alone, and are counted and listed."""

    def __iadd__(self, other: "Result") -> "Result":
        counters = Counter(self.counters)
        counters.update(other.counters)
        self.counters = counters
        self.failed.update(other.failed)
        self.skipped.update(other.skipped)
        self.left += other.left
        self.unmatched += other.unmatched
        return self

    @property
    def all_counters(self) -> Mapping[str, int]:
        if not self.unmatched:
            return self.counters
        return {**self.counters, "no_longer_matched": len(self.unmatched)}


class Retry(Exception):
    """Nobody's fault: try the chunk again, after a back-off."""


class Hold(Retry):
    """Do not start the chunk yet, and ask again shortly."""


class Component:
    """Raising `Refusal` in a worker stops the run. Other errors in `process` fail single keys."""

    name = ""
    label = ""
    form: type[forms.Form] = forms.Form
    atomic = True
    """False: it commits by itself, and repeating a chunk is harmless."""
    chunk_size = 5000
    unit = "rows"
    """What its keys are called on screens, in the plural."""
    permission = "engine.start_run"
    listed = True
    """Whether Distribute Data offers it. Others are started from screens of their own."""
    takes_object_types = False
    has_failure_limit = True
    notifies = True
    """Whether the end of a run is announced."""
    panel = ""
    """A template that the run's page includes."""
    form_panel = ""
    """A template that the request's form includes."""

    def authorize(self, request: Request, user: "User", saved: bool) -> None:
        """Raises PermissionDenied. Whoever may start runs may start a `saved` job as it is."""
        if not user.has_perm("engine.start_run" if saved else self.permission):
            raise PermissionDenied

    def check(self, request: Request) -> None:
        """Refuses a job that can never be right. What it works on need not exist yet."""
        self.parameters(request.parameters)

    def freeze(self, request: Request) -> dict[str, Any]:
        """Refuses a wrong request, or returns the JSON that becomes `run.frozen`."""
        if request.object_types or request.mode or request.request_id:
            raise Refusal(f"{self.name} takes no object types, mode or request id.", "object_types")
        return self.parameters(request.parameters)

    def parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return bind(self.form, given, "parameter").cleaned_data

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return self.label or self.name

    def identity(self, request: Request, frozen: dict[str, Any]) -> object:
        """JSON that is equal for two requests of the same work, which must not overlap.

        None lets unsaved requests overlap.
        """
        return frozen

    def is_harmless_to_repeat(self, frozen: dict[str, Any]) -> bool:
        """Whether doing a key again changes nothing more, so that nobody need be asked."""
        return False

    def default_configuration(self, frozen: dict[str, Any]) -> str:
        """For a request that names none. Blank leaves it to the installation's default.

        A form that has no request yet asks with an empty `frozen`.
        """
        return ""

    def needs(self, frozen: dict[str, Any]) -> list[str]:
        """What a server must offer to work on the run."""
        return []

    def offers(self) -> list[str]:
        return []

    def begin(self, run: "Run") -> None:
        """Called in the transaction that creates the run, so a Refusal prevents it."""

    def reopen(self, run: "Run", confirmed: bool, user: "User | None") -> None:
        """As `begin`, at a resume or a retry. It may raise Unconfirmed."""

    def next_step(self, run: "Run") -> Selection | None:
        """Called in a worker's transaction, once all earlier steps have finished."""
        raise NotImplementedError

    def process(self, step: "Step", keys: Keys) -> Result:
        raise NotImplementedError

    def describe(self, step: "Step", keys: list[Any]) -> Mapping[Any, str]:
        """The ids by which the user knows these keys."""
        return {}

    def repeats(self, run: "Run") -> int | None:
        """How many keys that the run, or one that it took over, did would be selected again now.

        None if it cannot tell.
        """
        return None

    def halt(self, run: "Run") -> Iterable[tuple["Chunk", Result]]:
        """Not atomic: makes sure that nothing more commits in this epoch of the run.

        Returns the chunks that it committed, but that the engine has not yet marked.
        """
        return []

    def saved_some(self, run: "Run") -> bool:
        """Whether work was saved although no key succeeded, so that the run is `partial`."""
        return False

    def finish(self, run: "Run") -> None:
        """Called at any ending, in the transaction that ends the run. Safe to call twice."""

    def purge(self, run: "Run") -> None:
        """Removes what it kept for an old run that can no longer be resumed."""


def register(kind: type[C]) -> type[C]:
    registry[kind.name] = kind()
    return kind


def find(name: str) -> Component:
    if name not in registry:
        raise unknown("component", name, registry, "component")
    return registry[name]


def offered_here() -> list[str]:
    own = {offer for each in registry.values() for offer in each.offers()}
    return sorted(own | {f"component {name}" for name in registry})
