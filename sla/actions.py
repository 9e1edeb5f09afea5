"""A user's own actions, registered in a module that LOADSPLITTER_MODULES names."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Escalation:
    """What an action is told. `urgency` and `assignee` are as the event leaves them."""

    assignment: str
    service_level: str
    type: str
    number: int
    due: datetime
    urgency: int
    assignee: str


Action = Callable[[Escalation], object]

registry: dict[str, Action] = {}


def action(name: str) -> Callable[[Action], Action]:
    def register(function: Action) -> Action:
        registry[name] = function
        return function

    return register
