"""The typed form of what a component fixes when a run is requested, and `Run.frozen` stores."""

from inspect import get_annotations
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from splitter.engine.models.run import Run
from splitter.engine.request import Request


class Settings(BaseModel):
    """A component subclasses it with its fields, and with what follows from them.

    Stored runs are read through it in every later release, so a new field needs a default.
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    def __init_subclass__(cls, **options: Any) -> None:
        # Pydantic would only warn, and the work would read the method in place of the value.
        for name in get_annotations(cls):
            if hasattr(Settings, name):
                raise TypeError(f"{cls.__name__} cannot have a field {name}: Settings uses it.")
        super().__init_subclass__(**options)

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls.model_validate(run.frozen)

    def title(self, label: str) -> str:
        """Names a run that belongs to no job. `label` is the component's."""
        return label

    def request_again(self, request: Request) -> Request:
        """Gives the request that "Run again" starts."""
        return request

    @property
    def identity(self) -> object:
        """JSON that is equal for two requests of the same work, which must not overlap.

        None lets unsaved requests overlap. Its fingerprint is stored with each run, so changing
        it needs a migration of `Run.subjects`.
        """
        return self.model_dump()

    @property
    def is_harmless_to_repeat(self) -> bool:
        """Whether doing a key again changes nothing more, so that nobody need be asked."""
        return False

    @property
    def needs(self) -> list[str]:
        """What a server must offer to work on the run."""
        return []

    @property
    def days_to_undo(self) -> int:
        """For how long the run was asked to keep what undoes it. Retention waits for that."""
        return 0

    @property
    def undone_run(self) -> int | None:
        """The number of the run that this one undoes, if it does."""
        return None

    @property
    def default_configuration(self) -> str:
        """For a request that names none."""
        return ""


class HarmlessSettings(Settings):
    """For work that finds by itself what is left to do, or gives the same result each time."""

    @property
    def is_harmless_to_repeat(self) -> bool:
        return True
