"""What a slot's forked process does once it is woken: tasks, until none is waiting."""

import logging
import os
import random
import time
from dataclasses import dataclass, field
from functools import cached_property
from uuid import UUID

from django.db import connection

from console.kit.refusal import Refusal, Unconfirmed
from console.kit.sql import storable
from splitter.engine import context
from splitter.engine.chunks import claims
from splitter.engine.component import Hold, Retry
from splitter.engine.db import prepared
from splitter.engine.db.errors import explain, is_transient
from splitter.engine.db.sessions import brief_transaction, tagged
from splitter.engine.models import Attempt, Event, Run, Step
from splitter.engine.runs import halting, lifecycle
from splitter.engine.states import RunState
from splitter.engine.timing import HEARTBEAT, TICK, back_off
from splitter.engine.worker import fairness, task_loop

logger = logging.getLogger(__name__)

RATE_LIMIT = "SELECT rate_limit FROM engine_run WHERE id = %s"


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
    """The RQ job."""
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
    with tagged(attempt.tag), context.reporting(attempt):
        Performance(attempt, shift).run()


class Performance:
    """One attempt at a task, through whatever goes wrong."""

    def __init__(self, attempt: Attempt, shift: Shift) -> None:
        self.attempt = attempt
        self.shift = shift
        self.began = self.looked_around = self.unlimited_until = time.monotonic()

    @cached_property
    def step(self) -> Step:
        step = Step.objects.select_related("run").get(tasks=self.attempt.task)
        if step.run.state == RunState.QUEUED:
            step.run.move(RunState.RUNNING)
        return step

    def run(self) -> None:
        outages = 0
        while True:
            try:
                if self._take_turn():
                    return
                outages = 0
            except claims.Replaced:
                return
            except Exception as error:
                # Even the setback could not be recorded. Nothing is lost by waiting.
                if not is_transient(error) or self.shift.is_over:
                    raise
                connection.close()
                time.sleep(min(back_off(outages), HEARTBEAT))
                outages += 1

    def _take_turn(self) -> bool:
        """True when the attempt has let go of its task."""
        try:
            return self._advance()
        except claims.Replaced:
            raise
        except Exception as error:
            lost = connection.connection is None or not connection.is_usable()
            if lost:
                connection.close()
            if lost or isinstance(error, Retry) or is_transient(error):
                return self._postpone(error)
            if not isinstance(error, Refusal):
                logger.exception("%s of run %s failed", self.attempt.task, self.attempt.task.run_id)
            with brief_transaction():
                claims.prove(self.attempt)
            halting.stop(self.attempt.task.run_id, explain(error), isinstance(error, Unconfirmed))
            return True

    def _advance(self) -> bool:
        if self.attempt.task.step_id is None:
            lifecycle.plan(self.attempt)
            return True
        step, throttled = self.step, self._is_throttled()
        if throttled:
            time.sleep(TICK / 10)
        elif not task_loop.process_chunk(self.attempt, step):
            return task_loop.finish(self.attempt)
        if self.shift.is_over or self._should_give_way(throttled):
            claims.hand_back(self.attempt, seconds=TICK if throttled else 0)
            return True
        return False

    def _is_throttled(self) -> bool:
        if time.monotonic() < self.unlimited_until:
            return False
        task = self.attempt.task
        ((limit,),) = prepared.execute(RATE_LIMIT, [task.run_id])
        if not limit:
            self.unlimited_until = time.monotonic() + TICK / 4
            return False
        with brief_transaction():
            claims.prove(self.attempt)
            rows = fairness.next_portion(task, self.step, limit)
        return bool(rows) and not fairness.book_rate(task.run_id, limit, rows)

    def _should_give_way(self, idle: bool) -> bool:
        now = time.monotonic()
        if now - self.looked_around < TICK / 4:
            return False
        self.looked_around = now
        return fairness.should_give_way(self.attempt, now - self.began, idle)

    def _postpone(self, error: Exception) -> bool:
        holding = isinstance(error, Hold)
        reason = storable(f"{'Holding' if holding else 'Trying again'}: {explain(error)}")
        with brief_transaction():
            task = claims.prove(self.attempt)
            # Random, so that the two sides of a deadlock do not meet again.
            seconds = HEARTBEAT if holding else back_off(task.retries) * random.uniform(0.5, 1)
            if not (task.waiting and holding) and task.retries < 10:
                Run(pk=task.run_id).log(
                    f"{task}. {reason}", Event.Level.WARNING, self.attempt.server
                )
            task.waiting = reason
            task.retries += not holding
            task.save(update_fields=["waiting", "retries"])
        if seconds >= TICK or self.shift.is_over:
            claims.hand_back(self.attempt, seconds)
            return True
        time.sleep(seconds)
        return False
