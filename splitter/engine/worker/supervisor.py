"""The `worker` process: registers a server, keeps its slots alive, and sends their heartbeats.

Heartbeats come from here and not from the task's own process, so that a chunk that is slow,
or holds the interpreter's lock, is never taken for a dead one.
"""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from uuid import uuid4

import psutil
from django.db import Error, connection
from django.db.models.functions import Now
from django.urls import reverse
from django.utils.module_loading import autodiscover_modules

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.engine.component import offered_here
from splitter.engine.db.errors import explain
from splitter.engine.models import Attempt, Server
from splitter.engine.states import Outcome
from splitter.engine.timing import HEARTBEAT, MISSED_BEATS, TICK
from splitter.engine.worker import agent_runner, migration_check, slot

logger = logging.getLogger(__name__)

STRAY_BEATS = 2
# Skips locked rows, so that one task frozen as it finishes does not silence the others.
RENEW = """
    UPDATE engine_attempt
    SET heartbeat_at = now(), outcome = CASE WHEN pid = ANY(%s) THEN %s ELSE '' END
    WHERE id IN (SELECT id FROM engine_attempt
                 WHERE instance = %s AND pid = ANY(%s) AND ended_at IS NULL
                 FOR NO KEY UPDATE SKIP LOCKED)
"""


class Supervisor:
    def __init__(self, name: str, slots: int) -> None:
        self.name, self.slots, self.instance = name, slots, uuid4()
        self.roles: list[Callable[[], None]] = [
            partial(agent_runner.run_agents, name, os.getpid()),
            *[partial(slot.serve, name, self.instance, os.getpid())] * slots,
        ]
        self.children: dict[int, BaseProcess] = {}
        self.strikes: Counter[int] = Counter()
        self.stopping = False
        self.problem = ""

    def run(self) -> None:
        if problem := migration_check.mismatch():
            raise Refusal(problem)
        autodiscover_modules("agents")
        reverse("admin:index")  # Loads the URLs once, and not again in each task that links to one.
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGINT, self._stop)
        gc.freeze()  # The children then share this memory instead of copying it.
        self._register()
        while not self.stopping:
            self._respawn()
            self._beat()
            self._sleep(lambda: self.stopping)
        logger.info("Server %s finishes the chunks in hand, and stops.", self.name)
        self._beat()
        while alive := [child for child in self.children.values() if child.is_alive()]:
            for child in alive:
                child.terminate()
            self._sleep(lambda: not any(child.is_alive() for child in alive))
            self._beat()
        if self.problem:
            raise Refusal(self.problem)

    def _stop(self, *_: object) -> None:
        self.stopping = True

    def _sleep(self, until: Callable[[], bool]) -> None:
        deadline = time.monotonic() + HEARTBEAT
        while time.monotonic() < deadline and not until():
            time.sleep(TICK / 5)

    def _register(self) -> None:
        """Takes the name. The newest worker wins, so a killed server can start again at once."""
        details = {"slots": self.slots, "host": socket.gethostname(), "offers": offered_here()}
        life = {"instance": self.instance, "started_at": Now(), "heartbeat_at": Now()}
        Server.objects.update_or_create(
            name=self.name, defaults={**details, **life, "stopped": False}
        )
        logger.info("Server %s is online, with %d slots.", self.name, self.slots)

    def _respawn(self) -> None:
        for number, role in enumerate(self.roles):
            if number not in self.children or not self.children[number].is_alive():
                if former := self.children.get(number):
                    logger.warning("Process %d has ended, and is replaced.", former.pid)
                connection.close()  # A child would share an open connection.
                child = multiprocessing.get_context("fork").Process(target=_run_child, args=[role])
                child.start()
                self.children[number] = child

    def _beat(self) -> None:
        try:
            if not self.stopping and (problem := migration_check.mismatch()):
                self.problem, self.stopping = problem, True
            own = Server.objects.filter(instance=self.instance)
            if not own.update(heartbeat_at=Now(), stopped=self.stopping):
                self._claim_name_or_stop()
            self._end_strays(self._renew_attempts())
        except Error as error:
            logger.warning("Server %s cannot reach the database: %s", self.name, explain(error))
            connection.close()

    def _claim_name_or_stop(self) -> None:
        if self.stopping:
            return
        if Server.objects.filter(name=self.name).exists():
            logger.warning("Another worker has started as %s, so this one stops.", self.name)
            self.stopping = True
        else:
            self._register()

    def _renew_attempts(self) -> set[int]:
        """Renews the attempts whose process runs, and reports the dead. Returns the process ids."""
        attempts = Attempt.objects.filter(instance=self.instance, ended_at=None, outcome="")
        states = {pid: _state(pid) for pid in attempts.values_list("pid", flat=True)}
        if states:
            running = [pid for pid, state in states.items() if state == "running"]
            gone = [pid for pid, state in states.items() if state == "gone"]
            sql.execute(RENEW, [gone, Outcome.CRASHED.value, self.instance, running + gone])
        return set(states)

    def _end_strays(self, working: set[int]) -> None:
        """Frees the slots held by frozen processes, and by those whose task was taken away."""
        patience = {}
        for child in self.children.values():
            if child.pid and _state(child.pid) == "frozen":
                patience[child.pid] = MISSED_BEATS
        slots = {child.pid for number, child in self.children.items() if number}
        for each in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if each.pid not in working and each.ppid() in slots:
                    patience[each.pid] = STRAY_BEATS
        self.strikes = Counter({pid: self.strikes[pid] + 1 for pid in patience})
        for pid, beats in patience.items():
            if self.strikes[pid] > beats:
                logger.warning("Process %d is frozen or has lost its task, and is ended.", pid)
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _run_child(role: Callable[[], None]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    role()


def _state(pid: int) -> str:
    try:
        status = psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return "gone"
    return {psutil.STATUS_ZOMBIE: "gone", psutil.STATUS_STOPPED: "frozen"}.get(status, "running")
