"""The process that ticks a server's agents, each in a thread so that none delays another."""

import logging
import math
import os
import signal
import threading
import time

from django.db import connection

from splitter.engine.agent_registry import Agent, registry, rest
from splitter.engine.db.errors import explain, is_transient
from splitter.engine.timing import HEARTBEAT, LONGEST_SLEEP, TICK
from splitter.engine.worker.lookout import Lookout

logger = logging.getLogger(__name__)


def run_agents(server: str, supervisor: int) -> None:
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
