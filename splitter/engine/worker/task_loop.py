"""One attempt at a task: its selection or its chunks, through whatever goes wrong."""

import logging
import random
import time
from collections.abc import Callable
from typing import Any

from django.db import connection

from console.kit.refusal import Refusal, Unconfirmed
from console.kit.sql import storable
from splitter.engine import component
from splitter.engine.chunks import claims
from splitter.engine.component import Hold, Retry
from splitter.engine.context import Context
from splitter.engine.db.errors import explain, is_transient
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.models import Attempt, Event, Run
from splitter.engine.runs import halting, lifecycle
from splitter.engine.states import RunState
from splitter.engine.timing import HEARTBEAT, TICK, back_off
from splitter.engine.worker import chunk_work, gates
from splitter.engine.worker.fairness import SlotSharing
from splitter.engine.worker.rate_limit import Throttle

logger = logging.getLogger(__name__)


class TaskLoop:
    def __init__(self, attempt: Attempt, must_stop: Callable[[], bool]) -> None:
        self.attempt, self.must_stop = attempt, must_stop
        self.throttle, self.sharing = Throttle(), SlotSharing(attempt)
        # Made at the first turn, where a fault of the database is handled like any other.
        self.context: Context[Any] | None = None

    def close(self) -> None:
        if self.context:
            self.context.close()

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
                if not is_transient(error) or self.must_stop():
                    raise
                connection.close()
                time.sleep(min(back_off(outages), HEARTBEAT))
                outages += 1

    def _take_turn(self) -> bool:
        """Advances, and handles any error. Returns True once the attempt has let go."""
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
        """Does the next piece of work. Returns True once the attempt has let go of its task."""
        context = self.context = self.context or component.context_for(self.attempt)
        if seconds := gates.seconds_to_wait(context):
            claims.hand_back(self.attempt, seconds)
            return True
        if self.attempt.task.step_id is None:
            lifecycle.begin_next_step(context)
            if context.run.max_keys:
                halting.halt(context.run.pk)
            return True
        if context.run.state == RunState.QUEUED:
            context.run.move(RunState.RUNNING)
        throttled = self.throttle.holds_back(context)
        if throttled:
            time.sleep(TICK / 10)
        elif not chunk_work.do_next_chunk(context):
            return chunk_work.finish_task(self.attempt)
        if self.must_stop() or self.sharing.should_give_way(idle=throttled):
            claims.hand_back(self.attempt, seconds=TICK if throttled else 0)
            return True
        return False

    def _postpone(self, error: Exception) -> bool:
        """Notes why the task waits, and waits. A long wait gives up the slot, and returns True."""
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
            if not holding:
                task.retries += 1
            task.save(update_fields=["waiting", "retries"])
        if seconds >= TICK or self.must_stop():
            claims.hand_back(self.attempt, seconds)
            return True
        time.sleep(seconds)
        return False
