"""What a slot's forked process does once it is woken: tasks, until none is waiting."""

import logging
import os
from contextlib import closing
from dataclasses import dataclass, field
from uuid import UUID

from django.db import connection

from splitter.engine.chunks import claims
from splitter.engine.db.errors import explain, is_transient
from splitter.engine.db.sessions import tagged
from splitter.engine.models import Attempt
from splitter.engine.worker.task_loop import TaskLoop

logger = logging.getLogger(__name__)


@dataclass
class Shift:
    instance: UUID
    parent: int = field(default_factory=os.getppid)
    told_to_stop: bool = False

    @property
    def is_over(self) -> bool:
        """Killing an RQ worker leaves its child running, so the child must notice by itself."""
        return self.told_to_stop or os.getppid() != self.parent


current = Shift(UUID(int=0))
"""The slot replaces it just before it forks."""


def work(server: str) -> None:
    """Claims and performs tasks until none is waiting. This is the RQ job."""
    try:
        while not current.is_over and (attempt := claims.claim(current.instance)):
            perform(attempt, current)
    except Exception as error:
        if not is_transient(error):
            raise
        logger.warning("Server %s cannot take a task now: %s", server, explain(error))
    finally:
        connection.close()


def perform(attempt: Attempt, shift: Shift) -> None:
    """Works on a claimed task until the attempt lets go of it."""
    with tagged(attempt.tag), closing(TaskLoop(attempt, lambda: shift.is_over)) as loop:
        loop.run()
