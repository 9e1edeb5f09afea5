"""How a slot takes a task, proves that it still holds it, and lets go."""

import os
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Func, OuterRef, QuerySet, Subquery
from django.db.models.functions import Now

from splitter.engine.db import prepared
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.models import Attempt, Server, Task
from splitter.engine.rules.split import ANY_SERVER
from splitter.engine.states import WORKING, Outcome, TaskState

# The task, while the attempt holds it. This and the other queries of every chunk are written by
# hand, because building them through the ORM took longer than a small chunk's work.
HELD = """
    SELECT task.* FROM engine_task task JOIN engine_run run ON run.id = task.run_id
    WHERE task.id = %(task)s AND task.attempt = %(attempt)s AND task.state = 'running'
      AND run.state IN ({working}) AND run.error = ''
""".format(working=", ".join(f"'{state}'" for state in sorted(WORKING)))


class Replaced(Exception):
    """The attempt no longer holds its task, so it must commit nothing."""


def waiting(server: Server) -> QuerySet[Any]:
    """Finds the tasks that the server could start, best first. Runs with fewer slots go before."""
    running = Task.objects.filter(run=OuterRef("run"), state=TaskState.RUNNING).order_by()
    return (
        Task.objects.filter(
            state=TaskState.QUEUED,
            ready_at__lte=Now(),
            server__in=[server.name, ANY_SERVER],
            run__state__in=WORKING,
            run__error="",
            run__needs__contained_by=server.offers,
        )
        .annotate(slots_held=Subquery(running.values(count=Func("pk", function="count"))))
        .order_by("run__priority", "slots_held", "ready_at", "pk")
    )


def claim(instance: UUID) -> Attempt | None:
    """Takes the best waiting task for a slot of this worker, if there is one."""
    with brief_transaction():
        server = Server.objects.accepting().filter(instance=instance).first()
        if server is None:
            return None
        task = waiting(server).select_for_update(no_key=True, skip_locked=True, of=["self"]).first()
        if task is None:
            return None
        task.attempt += 1
        task.server = server.name if task.step_id else ANY_SERVER
        claimed = Task.objects.filter(pk=task.pk)
        claimed.move(TaskState.RUNNING, attempt=task.attempt, server=task.server)
        return Attempt.objects.create(
            task=task, number=task.attempt, server=server.name, instance=instance, pid=os.getpid()
        )


def query_values(attempt: Attempt) -> dict[str, int]:
    return {"task": attempt.task_id, "attempt": attempt.number}


def prove(attempt: Attempt) -> Task:
    """Locks the task for this transaction. Unlocked, a replaced attempt could still commit."""
    if task := prepared.first(Task, f"{HELD} FOR NO KEY UPDATE OF task", query_values(attempt)):
        return task
    raise Replaced


def check(attempt: Attempt) -> None:
    """Asks without a lock, for work on another database that no lock of ours could hold back."""
    if not prepared.execute(HELD, query_values(attempt)).rowcount:
        raise Replaced


def release(attempt: Attempt, outcome: Outcome, state: TaskState, **changes: Any) -> None:
    """Ends the attempt, and moves its task on. The caller holds the task's lock."""
    Task.objects.filter(pk=attempt.task_id).move(state, **changes)
    Attempt.objects.filter(pk=attempt.pk).update(ended_at=Now(), outcome=outcome)


def hand_back(attempt: Attempt, seconds: float = 0) -> None:
    with brief_transaction():
        prove(attempt)
        ready_at = Now() + timedelta(seconds=seconds)
        release(attempt, Outcome.HANDED_BACK, TaskState.QUEUED, ready_at=ready_at)
