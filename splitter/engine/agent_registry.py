"""Functions that tick at an interval, whatever the slots are doing. Declared in `agents.py`."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar
from uuid import uuid4

from django.db import connection
from django.db.models import Exists, Q, QuerySet

from console.kit import sql
from splitter.engine.db.errors import explain
from splitter.engine.db.sessions import end_connections, tagged
from splitter.engine.timing import DEAD_AFTER, HEARTBEAT

logger = logging.getLogger(__name__)

T = TypeVar("T")
Tick = Callable[[str], bool | None]
Cue = Callable[[str], Q]

LOOK_AGAIN = HEARTBEAT * 2.5

registry: dict[str, "Agent"] = {}

# Single statements, so that a frozen server can never hold the row's lock. The turn is ours
# if it is due; a holder who is still named then has outstayed its time.
TAKE_TURN = """
    WITH former AS (SELECT holder FROM engine_turn WHERE agent = %(agent)s)
    INSERT INTO engine_turn (agent, holder, due_at) VALUES (%(agent)s, %(tag)s, now() + %(time)s)
    ON CONFLICT (agent) DO UPDATE SET holder = excluded.holder, due_at = excluded.due_at
    WHERE engine_turn.due_at <= now()
    RETURNING (SELECT holder FROM former)
"""
END_TURN = """
    UPDATE engine_turn SET holder = '', due_at = now() + %(time)s
    WHERE agent = %(agent)s AND holder = %(tag)s
"""


@dataclass(frozen=True)
class Agent:
    name: str
    tick: Tick
    """Takes the server's name. Returns True to be called again at once."""
    interval: Callable[[], float]
    exclusive: bool = False
    """Whether it runs on one server at a time."""
    patience: timedelta = DEAD_AFTER
    """How long an exclusive tick may take before it counts as frozen, and is replaced."""
    cue: Cue | None = None
    """Takes the server's name. While the condition that it returns is false, the agent sleeps."""

    def tick_once(self, server: str) -> bool:
        if not self.exclusive:
            return bool(self.tick(server))
        turn = {"agent": self.name, "tag": f"loadsplitter agent {uuid4().hex}"}
        if not (taken := sql.fetch(TAKE_TURN, {**turn, "time": self.patience})):
            return False
        end_connections([holder for (holder,) in taken if holder])
        again = False
        try:
            with tagged(turn["tag"]):
                again = bool(self.tick(server))
        finally:
            rest = timedelta(seconds=0 if again else self.interval() * 0.9)
            sql.execute(END_TURN, {**turn, "time": rest})
        return again


def any_of(*queries: QuerySet[Any, Any]) -> Q:
    """Makes a cue that is true if any of the queries finds a row."""
    return Q(*map(Exists, queries), _connector=Q.OR)


def agent(
    every: float | Callable[[], float],
    exclusive: bool = False,
    patience: timedelta = DEAD_AFTER,
    cue: Cue | None = None,
) -> Callable[[Tick], Tick]:
    def register(tick: Tick) -> Tick:
        name = f"{tick.__module__}.{tick.__name__}"
        interval = every if callable(every) else lambda: every
        registry[name] = Agent(name, tick, interval, exclusive, patience, cue)
        return tick

    return register


def for_each(items: Iterable[T], handle: Callable[[T], object]) -> None:
    """Handles each item.

    One that fails does not hold up the others, and is tried again at the next tick.
    """
    for item in items:
        try:
            handle(item)
        except Exception as error:
            logger.warning("%s(%s) failed: %s", handle.__name__, item, explain(error))


def rest(interval: Callable[[], float], stop: threading.Event, longest: float = math.inf) -> None:
    """Sleeps for the interval, asking for it again now and then in case it has shrunk."""
    began = time.monotonic()
    while True:
        seconds = interval()
        if seconds > HEARTBEAT:
            connection.close()
        left = began + min(seconds, longest) - time.monotonic()
        if stop.wait(min(left, LOOK_AGAIN)) or left <= LOOK_AGAIN:
            return
