"""Where a step's rows go, and how many to each task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Place(NamedTuple):
    server: str
    tasks: int


class Share(NamedTuple):
    server: str
    planned: int


@dataclass(frozen=True)
class Layout:
    """A configuration as a run froze it. `problem` says why there is none to use."""

    name: str = ""
    threshold: int = 0
    minimum_batch_size: int = 1
    places: Sequence[Place] = ()
    every_server: bool = False
    problem: str = ""

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Layout":
        return cls(**{**stored, "places": [Place(*place) for place in stored["places"]]})


@dataclass(frozen=True)
class Candidate:
    """A registered server, as one run sees it."""

    name: str
    slots: int
    live: bool = True
    drained: bool = False
    lacks: Sequence[str] = ()

    @property
    def obstacle(self) -> str:
        if self.drained:
            return "is drained"
        if not self.live:
            return "is not running"
        return f"lacks {', '.join(self.lacks)}" if self.lacks else ""


@dataclass(frozen=True)
class Placement:
    places: list[Place]
    left_out: list[str] = field(default_factory=list)
    """A sentence for each listed server that cannot take work now."""
    fallback: str = ""
    """Why the configuration could not be used at all."""

    @property
    def notes(self) -> list[str]:
        return [self.fallback] if self.fallback else self.left_out


ANY_SERVER = ""
LEFT_OUT = " and is left out."


def place(layout: Layout, servers: Sequence[Candidate]) -> Placement:
    """Finds the places that may take work now, in priority order. There is always at least one."""
    known = {server.name: server for server in servers}
    wanted = list(layout.places)
    if layout.every_server:
        listed = {place.server for place in wanted}
        wanted += [Place(each.name, each.slots) for each in servers if each.name not in listed]
    obstacles = {
        name: known[name].obstacle if name in known else "is not running" for name, _ in wanted
    }
    if usable := [place for place in wanted if not obstacles[place.server]]:
        left_out = [f"Server {name} {why}{LEFT_OUT}" for name, why in obstacles.items() if why]
        return Placement(usable, left_out)
    registered = [place for place in wanted if place.server in known]
    if registered and all(known[place.server].drained for place in registered):
        # Draining is a decision, not a fault: the work must not spill onto other servers.
        return Placement(registered)
    reasons = "; ".join(in_the_past(f"{name} {why}") for name, why in obstacles.items())
    cause = layout.problem or (
        f"No server of the configuration “{layout.name}” was found: {reasons}."
        if wanted
        else f"The configuration “{layout.name}” is incorrect: it has no servers."
    )
    spare = next((server.name for server in servers if not server.obstacle), ANY_SERVER)
    target = spare or "the first live server"
    return Placement(
        [Place(spare, 1)], fallback=f"{cause} Everything goes as one batch to {target}."
    )


def in_the_past(text: str) -> str:
    """Rewords what is said of a server, for a note that stays when the server is back."""
    return text.replace(" is ", " was ").replace(" lacks ", " lacked ")


def split(rows: int, layout: Layout, places: Sequence[Place]) -> list[Share]:
    if not rows:
        return []
    capacity = sum(place.tasks for place in places)
    count = 1 if rows <= layout.threshold else min(capacity, rows // layout.minimum_batch_size) or 1
    size, larger = divmod(rows, count)
    servers = (place.server for place in places for _ in range(place.tasks))
    return [Share(next(servers), size + (index >= count - larger)) for index in range(count)]


def preview(rows: int, layout: Layout, servers: Sequence[Candidate]) -> dict[str, Any]:
    """Gives the split as it would be if every listed server were online."""
    slots = {place.server: place.tasks for place in layout.places}
    slots |= {server.name: server.slots for server in servers}
    placement = place(layout, [Candidate(name, count) for name, count in slots.items()])
    shares = split(rows, layout, placement.places)
    return {"tasks": [share._asdict() for share in shares], "notes": placement.notes}
