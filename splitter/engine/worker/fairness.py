"""How tasks share what is scarce: chunks at a step's end, slots, and a run's rate."""

from datetime import timedelta

from django.db.models import Count, F
from django.db.models.functions import Greatest, Now

from splitter.engine.chunks import claims
from splitter.engine.chunks.cutting import divide
from splitter.engine.db import prepared
from splitter.engine.models import Attempt, Chunk, Run, Server, Step, Task
from splitter.engine.states import TaskState
from splitter.engine.timing import DEAD_AFTER, FAIR_SLICE, TICK

# The usual case, asked without the ORM: the server takes work, and no other run waits anywhere.
UNCONTESTED = """
    SELECT FROM engine_server
    WHERE instance = %s AND NOT (stopped OR drained) AND heartbeat_at > now() - %s
      AND NOT EXISTS (SELECT FROM engine_task WHERE state = 'queued' AND run_id <> %s)
"""


def take_from_slowest(task: Task) -> bool:
    """Takes the later half of the longest backlog. Its owner's next chunk is never taken."""
    siblings = Task.objects.filter(step=task.step_id).exclude(pk=task.pk)
    if siblings.filter(server=task.server, state=TaskState.QUEUED).exists():
        return False  # That task needs this slot more.
    pending = Chunk.objects.pending().filter(step=task.step_id)
    backlogs = pending.values_list("task").annotate(count=Count("pk")).order_by("-count", "task")
    owner, count = next(iter(backlogs[:1]), (None, 0))
    backlog = pending.filter(task=owner).values_list("pk", flat=True)
    later = backlog.exclude(pk__in=backlog[:1]).reverse()
    taken = list(later.select_for_update(no_key=True, skip_locked=True)[: count // 2])
    return bool(Chunk.objects.filter(pk__in=taken).update(task=task))


def should_give_way(attempt: Attempt, held_for: float, idle: bool) -> bool:
    """Whether the server stops taking work, or another run has a better right to the slot."""
    run = attempt.task.run_id
    if prepared.execute(UNCONTESTED, [attempt.instance, DEAD_AFTER, run]).rowcount:
        return False
    server = Server.objects.accepting().with_status().filter(instance=attempt.instance).first()
    if server is None:
        return True
    if server.busy < server.slots:
        return False
    rival = claims.waiting(server).exclude(run=run).annotate(priority=F("run__priority")).first()
    if rival is None or idle:
        return rival is not None
    priority, rivals_slots = rival.priority, rival.slots_held
    own_priority = Run.objects.values_list("priority", flat=True).get(pk=run)
    if priority != own_priority:
        return priority < own_priority
    own_slots = Task.objects.filter(run=run, state=TaskState.RUNNING).count()
    return held_for >= FAIR_SLICE and (not rivals_slots or own_slots - rivals_slots > 1)


def next_portion(task: Task, step: Step, limit: int) -> int:
    """Cuts the task's next chunk down to a second's worth, so that the pace is even."""
    chunk = task.chunks.pending().select_for_update(no_key=True).defer("literal").first()
    # Not atomic, the whole chunk may be committed already. A size of the step's own has a meaning.
    divisible = step.run.component.atomic and step.chunk_size == step.run.chunk_size
    if chunk and chunk.size > limit and divisible:
        divide(chunk, limit, step.key_type)
    return chunk.size if chunk else 0


def book_rate(run: int, limit: int, rows: int) -> bool:
    """Books time for these rows under the run's limit. False while earlier rows use it up."""
    # A little slack makes up for waking late, without saving up a burst over a long pause.
    start = Greatest(F("paced_until"), Now() - timedelta(seconds=TICK / 4))
    free = Run.objects.filter(pk=run, paced_until__lte=Now())
    return bool(free.update(paced_until=start + timedelta(seconds=rows / limit)))
