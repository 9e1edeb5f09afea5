"""A run as commands and pages report it."""

from typing import Any

from console.kit.refusal import Refusal
from splitter.engine.models import Event, Run, Server
from splitter.engine.rules.split import ANY_SERVER
from splitter.engine.runs import wakeups
from splitter.engine.states import OPEN, TaskState


def find_run(pk: int) -> Run:
    if run := Run.objects.with_progress().filter(pk=pk).first():
        return run
    raise Refusal(f"There is no run {pk}.")


def summarise(run: Run) -> dict[str, Any]:
    """`run` comes from `with_progress`."""
    tasks = run.tasks.exclude(step=None).select_related("step").defer("step__context")
    return {
        "id": run.pk,
        "title": run.title,
        "component": run.component_name,
        "state": run.state,
        "total": run.total,
        "done": run.done,
        "failed": run.failed,
        "seconds": run.seconds,
        "notes": notes(run),
        "counters": run.counters(),
        "tasks": [
            {
                "step": task.step and task.step.number,
                "server": task.server,
                "planned": task.planned,
                "done": task.done,
                "state": task.state,
            }
            for task in tasks.order_by("step__number", "pk")
        ],
    }


def notes(run: Run) -> list[str]:
    said = run.events.filter(level=Event.Level.NOTE).values_list("message", flat=True)
    return [note for note in [*dict.fromkeys(said), run.error, why_waiting(run)] if note]


def why_waiting(run: Run) -> str:
    """Worked out when asked, so that it is true even when no worker is there to record it."""
    if run.is_at_rest:
        return ""
    tasks = list(run.tasks.filter(state__in=OPEN))
    if run.is_working and any(
        task.state == TaskState.RUNNING and not task.waiting for task in tasks
    ):
        return ""
    servers = Server.objects.candidates(run.needs)
    live = [server for server in servers if server.live]
    able = [server for server in live if not server.lacks]
    if not live:
        return (
            "Waiting for a server: no live server is running. Start one with the command `worker`."
        )
    if not able:
        return f"Waiting for a server that has the {' and the '.join(live[0].lacks)}."
    if not run.is_working:
        return ""
    wanted = {task.server for task in tasks}
    drained = {server.name for server in servers if server.drained}
    if all(server.drained for server in able) or (ANY_SERVER not in wanted and wanted <= drained):
        return "Waiting: all its servers are drained. Enable one to go on."
    if reason := next((task.waiting for task in tasks if task.waiting), ""):
        return reason
    return "" if wakeups.is_up() else "Waiting: Redis is down, so no worker can be woken."
