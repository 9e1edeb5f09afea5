"""The child processes of `up`: started in order, kept alive, and stopped in reverse."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import psutil

from console.kit.refusal import Refusal
from console.site.stack.home import Home

START_SECONDS = 300  # PostgreSQL may have a crash to recover from
STOP_SECONDS = 20


@dataclass
class Service:
    name: str
    command: list[str]
    is_ready: Callable[[], bool]
    env: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    options: dict[str, Any] = field(default_factory=dict)
    stop_signal: int = signal.SIGTERM
    may_leave: bool = False
    """Whether a clean exit is on purpose, and no reason to start it again."""


class Services:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.running: dict[str, tuple[Service, psutil.Popen]] = {}
        self._register = home.path / "processes.json"

    def __enter__(self) -> Self:
        self._stop_leftovers()
        return self

    def __exit__(self, *exception: object) -> None:
        for name in reversed([*self.running]):
            self.stop(name)
        self._register.unlink(missing_ok=True)

    def start(self, *services: Service) -> None:
        for service in services:
            self._spawn(service)
        deadline = time.monotonic() + START_SECONDS
        for service in services:
            _, process = self.running[service.name]
            while not service.is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log = self.home.log(service.name)
                    tail = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
                    raise Refusal(f"{service.name} did not start. The end of {log}:\n{tail}")
                time.sleep(0.05)

    def stop(self, name: str, how: int | None = None) -> None:
        service, process = self.running[name]
        _stop(process, how or service.stop_signal)

    def revive(self) -> list[str]:
        """Starts again whatever has died, and returns the names."""
        dead = [
            service
            for service, process in self.running.values()
            if process.poll() is not None and (process.returncode or not service.may_leave)
        ]
        for service in dead:
            self._spawn(service)
        return [service.name for service in dead]

    def _spawn(self, service: Service) -> None:
        with self.home.log(service.name).open("ab") as log:
            # A session of its own keeps the terminal's Ctrl-C from stopping it out of order.
            process = psutil.Popen(
                service.command,
                env=service.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **service.options,
            )
        self.running[service.name] = (service, process)
        entries = [
            [child.pid, child.create_time(), each.stop_signal]
            for each, child in self.running.values()
        ]
        draft = self._register.with_suffix(".new")
        draft.write_text(json.dumps({"home": str(self.home.path), "processes": entries}))
        draft.replace(self._register)

    def _stop_leftovers(self) -> None:
        """Ends what a killed `up` left. The start time tells ours from a reused process id."""
        if not self._register.exists():
            return
        register = json.loads(self._register.read_text() or "{}")
        if register.get("home") != str(self.home.path):
            return  # A copied home: those processes belong to the original.
        for pid, started, stop_signal in reversed(register["processes"]):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                if abs(process.create_time() - started) < 2:
                    _stop(process, stop_signal)


def _stop(process: psutil.Process, how: int) -> None:
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        process.send_signal(how)
        for survivor in _outlasting(family, STOP_SECONDS):
            with suppress(psutil.NoSuchProcess):
                survivor.kill()
        _outlasting(family, STOP_SECONDS)
    if isinstance(process, psutil.Popen):
        process.wait()


def _outlasting(processes: list[psutil.Process], seconds: float) -> list[psutil.Process]:
    deadline = time.monotonic() + seconds
    while (alive := [each for each in processes if _is_alive(each)]) and (
        time.monotonic() < deadline
    ):
        time.sleep(0.02)
    return alive


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
