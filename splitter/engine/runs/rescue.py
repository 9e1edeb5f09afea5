"""Gives the work of a dead attempt, or of a server that is gone, to the living."""

from collections import Counter

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.urls import reverse

from console.kit import outbox, sql
from console.kit.models import Notification
from splitter.engine import component
from splitter.engine.chunks import claims, results
from splitter.engine.component import Result
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.models import Attempt, Chunk, Event, Failure, Run, Server, Task
from splitter.engine.rules.split import ANY_SERVER, Place, place
from splitter.engine.runs import wakeups
from splitter.engine.states import OPEN, Outcome, TaskState
from splitter.engine.timing import DEAD_AFTER

MAX_CRASHES = 3


def just_restarted() -> bool:
    """Says whether the database is just back. Every heartbeat is then old, with nobody dead."""
    return sql.fetch("SELECT now() < pg_postmaster_start_time() + %s", [DEAD_AFTER])[0][0]


def dead_attempts(trust_silence: bool = True) -> QuerySet[Attempt]:
    relieved = ~Q(instance__in=Server.objects.values("instance"))
    dead = Q(outcome=Outcome.CRASHED) | relieved
    if trust_silence:
        dead |= Q(heartbeat_at__lt=Now() - DEAD_AFTER)
    return Attempt.objects.filter(dead, ended_at=None)


def rescue(attempt: Attempt) -> None:
    """Queues a dead attempt's task again. The caller has ended its connections and locks."""
    with brief_transaction():
        run = Run.objects.lock(attempt.task.run_id)
        try:
            task = claims.prove(attempt)
        except claims.Replaced:
            return
        outcome = Outcome(attempt.outcome or Outcome.LOST)
        claims.release(attempt, outcome, TaskState.QUEUED)
        cause = "Its process died" if outcome == Outcome.CRASHED else "Its worker was lost"
        run.log(f"{task} is rescued. {cause}.", Event.Level.WARNING, attempt.server)
        if outcome == Outcome.CRASHED:
            _count_crash(run, task)
        wakeups.wake_on_commit([task.server])


def silent_servers() -> QuerySet[Server]:
    return Server.objects.filter(stopped=False, heartbeat_at__lt=Now() - DEAD_AFTER)


def report_lost_servers() -> None:
    """Notifies of each lost server once. A lost server counts as stopped until it is heard."""
    for server in silent_servers():
        with brief_transaction():
            if silent_servers().filter(pk=server.pk).update(stopped=True):
                notification = Notification(
                    level=Notification.Level.FAILURE,
                    subject=f"Server {server} is lost",
                    body=f"Its worker on {server.host} has stopped sending heartbeats.",
                    path=reverse("admin:engine_server_changelist"),
                )
                outbox.notify(notification)


def misplaced_runs() -> QuerySet[Run]:
    """Finds runs with a task that waits for an absent server, or that left a server now back."""
    accepting = Server.objects.accepting().filter(
        name=OuterRef("server"), offers__contains=OuterRef("run__needs")
    )
    stranded = Q(state=TaskState.QUEUED) & ~Exists(accepting) & ~Q(server=ANY_SERVER)
    returned = Q(state=TaskState.MOVED) & Exists(accepting)
    tasks = Task.objects.filter(stranded | returned, run=OuterRef("pk"))
    return Run.objects.working().filter(Exists(tasks))


def rehome(run_id: int) -> None:
    """Moves the run's work from servers that are gone, and back to those that have returned."""
    with brief_transaction():
        run = Run.objects.lock(run_id)
        servers = Server.objects.candidates(run.needs)
        usable = {server.name for server in servers if not server.obstacle}
        placement = place(run.layout, servers)
        places = [each for each in placement.places if each.server in usable]
        if not (run.is_working and places):
            return
        queued = run.tasks.filter(state=TaskState.QUEUED).exclude(server__in=[*usable, ANY_SERVER])
        for task in queued.select_for_update(no_key=True):
            _hand_over(run, task, places)
            run.log_placement(placement)
        for task in run.tasks.filter(state=TaskState.MOVED, server__in=usable):
            _bring_back(run, task, places)


def _count_crash(run: Run, task: Task) -> None:
    if task.step is None:
        Task.objects.filter(pk=task.pk).update(crashes=F("crashes") + 1)
        if task.crashes + 1 >= MAX_CRASHES:
            error = f"Selecting the keys killed its process {MAX_CRASHES} times."
            Run.objects.filter(pk=run.pk).update(error=error)
    elif chunk := task.chunks.pending().first():
        chunk.crashes += 1
        chunk.save(update_fields=["crashes"])
        if chunk.crashes >= MAX_CRASHES:
            error = f"Its chunk killed its process {MAX_CRASHES} times."
            result = Result(failed=dict.fromkeys(chunk.keys(task.step.key_type), error))
            describe = component.of(run).describe
            results.record(task.step, task, chunk, result, describe, Failure.Kind.CHUNK)
            run.log(f"The chunk of {chunk} has failed. The rest goes on.", Event.Level.ERROR)


def _with_room(task: Task, places: list[Place]) -> list[str]:
    """Lists the servers that have fewer tasks of this step than the configuration allows them."""
    siblings = Task.objects.filter(step=task.step_id, state__in=OPEN)
    taken = Counter(siblings.values_list("server", flat=True))
    return [each.server for each in places if taken[each.server] < each.tasks]


def _hand_over(run: Run, task: Task, places: list[Place]) -> None:
    if room := _with_room(task, places):
        heir = Task.objects.create(run=run, step_id=task.step_id, server=room[0])
    else:
        heirs = run.tasks.filter(
            step=task.step_id, state__in=OPEN, server__in=[each.server for each in places]
        )
        backlog = Count("chunks", filter=Q(chunks__finished_at=None))
        heir = heirs.annotate(backlog=backlog).earliest("backlog", "pk")
    task.chunks.pending().update(task=heir)
    Task.objects.filter(pk=task.pk).move(TaskState.MOVED, waiting="")
    run.log(f"The rest of task {task.pk} moves to {heir.server}.", Event.Level.WARNING, task.server)
    wakeups.wake_on_commit([heir.server])


def _bring_back(run: Run, task: Task, places: list[Place]) -> None:
    """Queues a task whose server has returned. It will take chunks from the slowest task."""
    pending = Chunk.objects.pending().filter(step=task.step_id)
    if task.server in _with_room(task, places) and pending.exists():
        Task.objects.filter(pk=task.pk).queue()
        run.log(f"{task} rejoins the run.", server=task.server)
        wakeups.wake_on_commit([task.server])
