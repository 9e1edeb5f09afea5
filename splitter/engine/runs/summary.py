"""A run as commands and pages report it."""

from typing import Any, NamedTuple

from django.db.models import F
from pydantic import BaseModel

from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.models import Event, Run, Server
from splitter.engine.models.run import RunQuerySet
from splitter.engine.rules.split import ANY_SERVER
from splitter.engine.runs import notices, wakeups, window
from splitter.engine.states import OPEN, RunState, TaskState


class TaskSummary(BaseModel):
    step: int
    server: str
    planned: int
    done: int
    state: str


class RunSummary(BaseModel):
    """What the API answers, and what a command prints with --json."""

    id: int
    title: str
    component: str
    state: str
    total: int
    done: int
    failed: int
    seconds: float
    notes: list[str]
    counters: dict[str, int]
    request: dict[str, Any]
    inputs: dict[str, str]
    approved_by: str
    rehearsal: int | None
    tasks: list[TaskSummary]


class Wait(NamedTuple):
    reason: str = ""
    needs_a_person: bool = False


def listed_runs() -> RunQuerySet:
    """Finds the runs that lists show, with their progress."""
    rehearsals = [name for name, work in component.registry.items() if work.is_rehearsal]
    runs = Run.objects.with_progress().prefetch_related("undos")
    return runs.exclude(component_name__in=rehearsals)


def find_run(pk: int) -> Run:
    if run := Run.objects.with_progress().filter(pk=pk).first():
        return run
    raise Refusal(f"There is no run {pk}.")


def summarise(run: Run) -> RunSummary:
    """Reports a run that comes from `with_progress`."""
    tasks = run.tasks.exclude(step=None).annotate(step_number=F("step__number"))
    worked_out = {
        "component": run.component_name,
        "notes": notes(run),
        "counters": run.counters(),
        "request": run.request_data,
        "inputs": run.shown_inputs,
        "rehearsal": run.rehearsal_id,
        "tasks": [
            {**vars(task), "step": task.step_number} for task in tasks.order_by("step_number", "pk")
        ],
    }
    return RunSummary.model_validate({**vars(run), "seconds": run.seconds, **worked_out})


def notes(run: Run) -> list[str]:
    said = run.events.filter(level=Event.Level.NOTE).values_list("message", flat=True)
    present = [*notices.of_the_present(run), run.error, why_waiting(run)]
    return [note for note in [*dict.fromkeys(said), *present] if note]


def why_waiting(run: Run) -> str:
    return wait_of(run).reason


def wait_of(run: Run) -> Wait:
    """Finds why a run is not at work. Worked out when asked, it is true even with no worker."""
    if run.is_at_rest:
        return Wait()
    if run.state == RunState.AWAITING_APPROVAL:
        reason = (
            f"Waiting for a second person's approval, on its page or by `runs approve {run.pk}`."
        )
        return Wait(reason, needs_a_person=True)
    if run.is_working and (closed := window.why_closed(run)):
        return Wait(closed)
    tasks = list(run.tasks.filter(state__in=OPEN))
    if run.is_working and not tasks:  # It has ended since the caller read it.
        return Wait()
    if run.is_working and any(
        task.state == TaskState.RUNNING and not task.waiting for task in tasks
    ):
        return Wait()
    if reason := _why_no_server(run, {task.server for task in tasks}):
        return Wait(reason, needs_a_person=True)
    if not run.is_working:
        return Wait()
    if reason := next((task.waiting for task in tasks if task.waiting), ""):
        return Wait(reason)
    if not wakeups.is_up():
        return Wait("Waiting: Redis is down, so no worker can be woken.", needs_a_person=True)
    return Wait()


def _why_no_server(run: Run, wanted: set[str]) -> str:
    servers = Server.objects.candidates(run.needs)
    live = [server for server in servers if server.live]
    able = [server for server in live if not server.lacks]
    if not live:
        return (
            "Waiting for a server: no live server is running. Start one with the command `worker`."
        )
    if not able:
        return f"Waiting for a server that has the {' and the '.join(live[0].lacks)}."
    drained = {server.name for server in servers if server.drained}
    are_all_drained = all(server.drained for server in able)
    if run.is_working and (are_all_drained or (ANY_SERVER not in wanted and wanted <= drained)):
        return "Waiting: all its servers are drained. Enable one to go on."
    return ""
