"""The one interface between the engine and the work. Apps register theirs in `components.py`.

The engine calls a component's methods in this order: `stand_in`, `with_inputs`, `authorize`,
`freeze` and `begin` at the request, then `next_step` and `process` for each step, `finish` at the
end, and `purge` much later.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import timedelta
from enum import Enum
from typing import Any, ClassVar, Generic, TypeVar

from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from pydantic import ValidationError

from console.kit.config.system_preference import Preference
from console.kit.forms import bind
from console.kit.refusal import Refusal, require_known, unknown
from splitter.engine.chunks.cutting import Selection
from splitter.engine.chunks.outcome import Hold, Result, Retry
from splitter.engine.context import Context
from splitter.engine.inputs import Inputs
from splitter.engine.keys import Keys
from splitter.engine.models import Attempt, Chunk, Run, Step
from splitter.engine.models.frozen import HarmlessSettings, Settings
from splitter.engine.request import Request
from splitter.engine.rules.sizing import Sizer

# An app imports all that it needs to write a component from here.
__all__ = [
    "Component",
    "Context",
    "Group",
    "HarmlessSettings",
    "Hold",
    "Result",
    "Retry",
    "Selection",
    "SelfCommitting",
    "Settings",
    "UndoParameters",
    "cleaned",
    "offers",
    "register",
]

S = TypeVar("S", bound=Settings)
C = TypeVar("C", bound="Component[Any]")
Offers = Callable[[], Iterable[str]]

registry: dict[str, "Component[Any]"] = {}
_offers: list[Offers] = []


class Group(Enum):
    """The headings of Distribute Data, in their order."""

    ON_A_SOURCE = "Your database"
    AREAS = "Records, points and plans"
    HISTORY = "Order history"
    OWN_CODE = "Your own code"


class UndoParameters(forms.Form):
    """The form of a component that undoes a run."""

    run = forms.IntegerField(min_value=1, max_value=2**63 - 1)


class Component(Generic[S]):
    """Raising `Refusal` in a worker stops the run. Other errors in `process` fail single keys."""

    name = ""
    label = ""
    form: type[forms.Form] = forms.Form
    """The form that checks the request's parameters."""
    settings_type: type[S] = Settings  # type: ignore[assignment]
    request_keys: ClassVar[tuple[str, ...]] = ()
    """Which of `object_types`, `mode` and `request_id` this component accepts."""
    chunk_size = 5000
    unit = "rows"
    """What its keys are called on screens, in the plural."""
    permission = "engine.start_run"
    configuration_preference: "Preference[Any] | None" = None
    """Names the configuration for a request that does not."""
    group = Group.OWN_CODE
    summary = ""
    """The heading under which Distribute Data offers it, and a line that says what it does."""
    listed = True
    """Whether Distribute Data offers it. Others are started from screens of their own."""
    has_failure_limit = True
    one_by_one = False
    """Whether each key is a chunk of its own, because its work cannot be rolled back."""
    is_rehearsal = False
    """Its runs change nothing. They are not announced, and stay out of the lists of runs."""
    panel = ""
    """A template that the run's page includes. It gets `run` and `settings`."""
    work_panel = ""
    """A template of the pairs that say what a run would do. It gets `settings`."""
    folded_fields: Sequence[str] = ()
    """The fields of the request's form that go among its further options, beside the engine's."""
    proposed: Mapping[str, object] = {}
    """The parameters that a blank form starts with, where they are not the defaults."""
    fields_panel = ""
    """A template that lays out the parameters on the request's form, in place of a plain grid."""
    form_panel = ""
    """A template that the request's form includes."""

    def stand_in(self, request: Request) -> Request:
        """Gives the request that is run for this one, where another component must do the work."""
        return request

    def authorize(self, request: Request, user: User, saved: bool) -> None:
        """Raises PermissionDenied. Whoever may start runs may start a `saved` job as it is."""
        if not user.has_perm("engine.start_run" if saved else self.permission):
            raise PermissionDenied

    def with_inputs(self, request: Request, inputs: Inputs) -> Request:
        """Gives the request with a job's inputs in it, and refuses those that it cannot use.

        Here each becomes the parameter of its name. Work may also read `run.inputs` by itself.
        """
        require_known("parameter", inputs, self.form.base_fields, "inputs")
        given = {
            name: each.texts if each.is_list else each.texts[0] for name, each in inputs.items()
        }
        return replace(request, parameters={**request.parameters, **given}) if given else request

    def rehearsal(self, request: Request, only_counts: bool) -> Request | None:
        """Gives the request that counts or rehearses this one, if that is possible."""
        return None

    def check(self, request: Request) -> None:
        """Refuses a job that can never be right. What it works on need not exist yet."""
        cleaned(self.form, request.parameters)

    def freeze(self, request: Request) -> S:
        """Refuses a wrong request, or fixes the settings that the run keeps to its end."""
        try:
            return self.settings_type(**cleaned(self.form, request.parameters))
        except ValidationError as invalid:  # The form has let through what the settings refuse.
            error = invalid.errors()[0]
            name = str(error["loc"][0]) if error["loc"] else "parameters"
            raise Refusal(f"{name}: {error['msg']}.", name) from invalid

    def begin(self, run: Run, user: User | None, *, again: bool, confirmed: bool) -> None:
        """Takes what the run must hold, in the transaction that starts it. A Refusal prevents that.

        It is called `again` at a resume or a retry, and may then raise Unconfirmed.
        """

    def count_keys(self, context: Context[S]) -> int:
        """Counts the keys of all steps beforehand, for `max_keys`. Work of one step need not."""
        return 0

    def next_step(self, context: Context[S]) -> Selection | None:
        """Selects the next step's keys, in a worker's transaction. None ends the run."""
        raise NotImplementedError

    def process(self, context: Context[S], keys: Keys) -> Result:
        """Does the work on some keys, in the transaction that marks them done."""
        raise NotImplementedError

    def describe(self, step: Step, keys: list[Any]) -> Mapping[Any, str]:
        """Gives the ids by which the user knows these keys."""
        return {}

    def repeats(self, run: Run) -> int | None:
        """Counts the keys that the run, or one that it took over, did and would now select again.

        None if it cannot tell.
        """
        return None

    def undo(self, run: Run) -> Request:
        """Gives the request that undoes the run, or refuses and says why there is none."""
        raise Refusal(
            f"{run} cannot be undone. Only table jobs, assignment and planning keep old values."
        )

    def finish(self, run: Run) -> None:
        """Lets go of what `begin` took, in the transaction that ends the run in any way."""

    def purge(self, run: Run) -> None:
        """Removes what it kept for an old run that can no longer be resumed."""


class SelfCommitting(Component[S]):
    """Its `process` commits by itself, and so must make sure that repeating a chunk is harmless.

    It proves its attempt in each of its transactions, and isolates its bad rows by itself.
    """

    works_in_portions = False
    """Whether `process` does only as many keys as `context.sizer` says, and leaves the rest."""
    sizes_itself = False
    """Whether those portions adapt to the time that they take, unless the request fixes a size."""
    is_marked_with_its_work = False
    """Whether it commits by itself only on another database. What it writes to the console's then
    commits with the chunk's mark, in a transaction that has proved the attempt."""

    @property
    def commits_by_itself(self) -> bool:
        return True

    def halt(self, run: Run) -> Iterable[tuple[Chunk, Result]]:
        """Makes sure that nothing more commits in this epoch of the run.

        Returns the chunks that it committed, but that the engine has not yet marked. The engine
        marks each before it asks for the next.
        """
        return []

    def wait_for_chunks(self, run: Run, patience: timedelta) -> None:
        """Lets the chunks in hand commit before a halt, if it works `one_by_one`."""

    def has_saved_work(self, run: Run) -> bool:
        """Says whether work was saved although no key succeeded, so that the run is `partial`."""
        return False


def register(kind: type[C]) -> type[C]:
    registry[kind.name] = kind()
    return kind


def offers(find: Offers) -> Offers:
    """Registers a function that lists what this server has, of what some runs need."""
    _offers.append(find)
    return find


def offered_here() -> list[str]:
    own = {offer for find in _offers for offer in find()}
    return sorted(own | {f"component {name}" for name in registry})


def cleaned(form: type[forms.Form], given: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses wrong parameters, or returns their values with the defaults."""
    return bind(form, given, "parameter").cleaned_data


def find(name: str) -> Component[Any]:
    if name not in registry:
        raise unknown("component", name, registry, "component")
    return registry[name]


def find_or_blank(name: str) -> Component[Any]:
    """Finds a component, or gives a blank one.

    A run or a job outlives its component's module, and must still be shown.
    """
    return registry.get(name) or Component()


def of(run: Run) -> Component[Any]:
    return find_or_blank(run.component_name)


def settings_of(run: Run) -> Settings:
    return of(run).settings_type.of(run)


def self_committing(run: Run) -> SelfCommitting[Any] | None:
    """Gives the run's component, if it commits by itself."""
    work = of(run)
    return work if isinstance(work, SelfCommitting) and work.commits_by_itself else None


def chunk_size_of(run: Run) -> int:
    return _sizer(run, of(run)).most


def context_for(attempt: Attempt) -> Context[Any]:
    """Makes the context of an attempt. The caller closes it."""
    step = Step.objects.select_related("run").filter(tasks=attempt.task).first()
    run = step.run if step else Run.objects.get(pk=attempt.task.run_id)
    return Context(attempt, run, step, settings_of(run), _sizer(run, of(run)))


def rehearsal_context(context: Context[Any], work: Component[S]) -> Context[S]:
    """Gives the same context as the component that a rehearsal is about would have it."""
    other = copy(context)
    other.settings, other.sizer = work.settings_type.of(context.run), _sizer(context.run, work)
    other.is_rehearsal = True
    return other


def _sizer(run: Run, work: Component[Any]) -> Sizer:
    size = 1 if work.one_by_one else run.request.chunk_size or work.chunk_size
    if not (isinstance(work, SelfCommitting) and work.commits_by_itself):
        # The engine cuts its own chunks to a rate limit later, as they come up.
        return Sizer(size)
    adapts = work.sizes_itself and not run.request.chunk_size
    return Sizer(min(size, run.rate_limit or size), adapts)
