"""Real worker processes, and the means to watch and to harm them."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from django.db import Error, connection

from console.kit import sql
from splitter.engine.models import Attempt, Server
from splitter.engine.runs.summary import find_run
from tests.support.forking import Forked

ROOT = Path(__file__).resolve().parents[2]
MANAGE = [sys.executable, str(ROOT / "manage.py")]


def eventually(condition, seconds=60, every=0.02):
    """Returns the condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
        except Error:
            connection.close()
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(every)


def wait_for(run, seconds=60, every=0.02):
    return eventually(lambda: (now := find_run(run.pk)).is_at_rest and now, seconds, every)


def caught_in(marker, server=None):
    """The attempt whose open transaction is in the statement with that comment."""

    def find():
        names = sql.fetch(
            "SELECT application_name FROM pg_stat_activity "
            "WHERE query LIKE %s AND state = 'active'",
            [f"SELECT pg_sleep%/* {marker} */"],
        )
        attempts = Attempt.objects.filter(
            pk__in=[name.split()[-1] for (name,) in names], ended_at=None
        )
        return (attempts.filter(server=server) if server else attempts).first()

    return eventually(find)


def send(processes, how):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(how)


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return [process for process in processes if is_alive(process)]


class Worker:
    def __init__(self, name, slots, env=None, log=None, prefix=()):
        self.name = name
        self.former = self._instance()
        arguments = ["worker", "--server", name, "--slots", str(slots)]
        env = {**os.environ, **(env or {})}
        if log or prefix or "LOADSPLITTER_MODULES" in env:
            self.process = psutil.Popen(
                [*prefix, *MANAGE, *arguments], env=env, stdin=subprocess.DEVNULL, stderr=log
            )
        else:
            self.process = Forked(arguments, env)
        self._seen = {self.process}

    def _instance(self):
        return Server.objects.filter(name=self.name).values_list("instance", flat=True).first()

    def wait_until_online(self):
        eventually(lambda: self._instance() != self.former)
        eventually(lambda: len(self.family) > 2)
        return self

    @property
    def family(self):
        """The supervisor and all that it has started, orphans included."""
        for process in alive(self._seen):
            with suppress(psutil.NoSuchProcess):
                self._seen |= set(process.children(recursive=True))
        self._seen = set(alive(self._seen))
        return sorted(self._seen, key=lambda process: process.pid)

    def freeze(self):
        # Twice, for a child that was forked in between.
        send(self.family, signal.SIGSTOP)
        send(self.family, signal.SIGSTOP)

    def thaw(self):
        send(reversed(self.family), signal.SIGCONT)

    def kill(self):
        self.freeze()
        send(self.family, signal.SIGKILL)
        self.process.wait()


class Cluster:
    def __init__(self, log=None):
        self.workers = []
        self.log = log

    def start(self, env=None, prefix=(), **slots):
        """`start(a=2, b=1)` returns the two workers, once they are online."""
        started = [Worker(name, count, env, self.log, prefix) for name, count in slots.items()]
        self.workers += started
        for worker in started:
            worker.wait_until_online()
        return started[0] if len(started) == 1 else started

    def close(self):
        for worker in self.workers:
            worker.kill()
        self.workers.clear()
