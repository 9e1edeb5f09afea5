"""How tasks share what is scarce: the chunks at a step's end, and a server's slots."""

import time

from django.db.models import Count, Exists, F

from console.kit import sql
from splitter.engine.chunks import claims
from splitter.engine.models import Attempt, Chunk, Run, Server, Task
from splitter.engine.states import TaskState
from splitter.engine.timing import FAIR_SLICE, TICK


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


class SlotSharing:
    """Decides between chunks whether an attempt keeps its slot."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.began = self.looked_at = time.monotonic()
        others = Task.objects.filter(state=TaskState.QUEUED).exclude(run=attempt.task.run_id)
        own = Server.objects.accepting().filter(~Exists(others), instance=attempt.instance)
        # The usual case: the server takes work, and no other run waits anywhere. The query is built
        # once, because building it takes longer than a small chunk's work.
        self.uncontested = own.order_by().values("pk").query.sql_with_params()

    def should_give_way(self, idle: bool) -> bool:
        now = time.monotonic()
        if now - self.looked_at < TICK / 4:
            return False
        self.looked_at = now
        if sql.fetch(*self.uncontested):
            return False
        return _is_outranked(self.attempt, now - self.began, idle)


def _is_outranked(attempt: Attempt, held_for: float, idle: bool) -> bool:
    """Says whether the server has stopped taking work, or another run has a better right."""
    run = attempt.task.run_id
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
