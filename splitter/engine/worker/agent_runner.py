"""The process that ticks a server's agents, each in a thread so that none delays another."""

import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable

from django.db import connection

from splitter.engine.agent_registry import Agent, registry
from splitter.engine.db.errors import explain, is_transient
from splitter.engine.timing import HEARTBEAT, LONGEST_SLEEP, TICK
from splitter.engine.worker.lookout import Lookout

logger = logging.getLogger(__name__)

LOOK_AGAIN = HEARTBEAT * 2.5


def keep(server: str, supervisor: int) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    lookout = Lookout(registry.values(), server)
    threads = [
        threading.Thread(target=_tick, args=(agent, server, stop, lookout), daemon=True)
        for agent in [*registry.values(), Agent("The lookout", lookout.look, lambda: TICK)]
    ]
    for thread in threads:
        thread.start()
    while not stop.is_set() and os.getppid() == supervisor:
        time.sleep(TICK / 2)
    stop.set()
    lookout.wake_all()
    deadline = time.monotonic() + HEARTBEAT
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _tick(agent: Agent, server: str, stop: threading.Event, lookout: Lookout) -> None:
    while not stop.is_set():
        try:
            if not agent.tick_once(server):
                # An exclusive agent's turn may come sooner, if the server that had it is gone.
                rest(agent.interval, stop, LONGEST_SLEEP if agent.exclusive else math.inf)
                if not stop.is_set():
                    lookout.wait(agent)
        except Exception as error:
            trace = not is_transient(error)
            logger.warning("%s failed: %s", agent.name, explain(error), exc_info=trace)
            connection.close()
            stop.wait(HEARTBEAT)


def rest(interval: Callable[[], float], stop: threading.Event, longest: float = math.inf) -> None:
    """Asks for the interval again now and then, so that a shorter one need not wait its turn."""
    began = time.monotonic()
    while True:
        seconds = interval()
        if seconds > HEARTBEAT:
            connection.close()
        left = began + min(seconds, longest) - time.monotonic()
        if stop.wait(min(left, LOOK_AGAIN)) or left <= LOOK_AGAIN:
            return
