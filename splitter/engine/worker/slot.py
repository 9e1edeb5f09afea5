"""A slot: an RQ worker that forks a process whenever its server is woken."""

import os
import signal
import time
from contextlib import suppress
from typing import Any
from uuid import UUID

import django_rq
from redis import RedisError
from rq import Worker
from rq.serializers import JSONSerializer

from splitter.engine.runs import wakeups
from splitter.engine.timing import HEARTBEAT, TICK
from splitter.engine.worker import shift


class Slot(Worker):
    """Liveness and rescue are PostgreSQL's business, so most of RQ's own is switched off."""

    max_connection_wait_time = 1

    def __init__(self, server: str, instance: UUID, supervisor: int) -> None:
        client = django_rq.get_connection()
        super().__init__(
            [wakeups.queue(server, client)],
            connection=client,
            serializer=JSONSerializer,
            worker_ttl=15 + round(max(HEARTBEAT, 1)),  # RQ listens for this less 15 seconds.
            job_monitoring_interval=1,
        )
        self.instance, self.supervisor = instance, supervisor
        self.stopping = False

    def subscribe(self) -> None:
        """Takes no commands through Redis, and so needs no thread across its forks."""

    def _install_signal_handlers(self) -> None:
        signal.signal(signal.SIGTERM, self.stop)
        signal.signal(signal.SIGINT, self.stop)

    def stop(self, *_: object) -> None:
        self.stopping = True
        if not self.horse_pid:
            os._exit(0)
        with suppress(ProcessLookupError):
            os.kill(self.horse_pid, signal.SIGTERM)

    def heartbeat(self, *args: Any, **kwargs: Any) -> None:
        if not self.is_horse and (self.stopping or os.getppid() != self.supervisor):
            self.stop()
        super().heartbeat(*args, **kwargs)

    def maintain_heartbeats(self, *args: Any, **kwargs: Any) -> None:
        if os.getppid() != self.supervisor:
            self.stop()
        with suppress(RedisError):  # A task in hand does not need Redis.
            super().maintain_heartbeats(*args, **kwargs)

    def fork_work_horse(self, *args: Any, **kwargs: Any) -> None:
        shift.current = shift.Shift(self.instance, parent=os.getpid())
        super().fork_work_horse(*args, **kwargs)

    def setup_work_horse_signals(self) -> None:
        def finish_the_chunk(*_: object) -> None:
            shift.current.told_to_stop = True

        signal.signal(signal.SIGTERM, finish_the_chunk)
        signal.signal(signal.SIGINT, finish_the_chunk)


def serve(server: str, instance: UUID, supervisor: int) -> None:
    """Keeps a slot's RQ worker running.

    It quits on some errors of Redis, and each new one gets a new name.
    """
    while os.getppid() == supervisor:
        with suppress(RedisError):
            slot = Slot(server, instance, supervisor)
            try:
                slot.work(logging_level="ERROR")
            finally:
                if slot.stopping:
                    os._exit(0)
        time.sleep(TICK)
