"""The process that ticks a server's agents, each in a thread so that none delays another."""

import logging
import os
import signal
import threading
import time

from django.db import connection

from splitter.engine.agent import Agent, registry
from splitter.engine.database import explain, is_transient
from splitter.engine.timing import HEARTBEAT, TICK

logger = logging.getLogger(__name__)

LONGEST_SLEEP = 60


def keep(server: str, supervisor: int) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    threads = [
        threading.Thread(target=_tick, args=(agent, server, stop), name=name, daemon=True)
        for name, agent in registry.items()
    ]
    for thread in threads:
        thread.start()
    while not stop.is_set() and os.getppid() == supervisor:
        time.sleep(TICK / 5)
    stop.set()
    deadline = time.monotonic() + HEARTBEAT
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _tick(agent: Agent, server: str, stop: threading.Event) -> None:
    while not stop.is_set():
        seconds = HEARTBEAT
        try:
            seconds = 0 if agent.tick_once(server) else agent.interval()
        except Exception as error:
            trace = not is_transient(error)
            logger.warning("%s failed: %s", agent.name, explain(error), exc_info=trace)
            connection.close()
        if seconds > HEARTBEAT:
            connection.close()
        # An exclusive agent's turn may come sooner, if the server that had it is gone.
        stop.wait(min(seconds, LONGEST_SLEEP) if agent.exclusive else seconds)
