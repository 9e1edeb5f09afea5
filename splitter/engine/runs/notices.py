"""What is said of a run only while it is true. Each is worked out when asked."""

from dataclasses import dataclass

from django.db.models import QuerySet

from console.kit.sql import storable
from console.kit.ui.status import Status
from splitter.engine.models import Event, Run, Server
from splitter.engine.rules.split import LEFT_OUT, in_the_past, place
from splitter.engine.states import HALTING, WORKING, RunState

CANNOT_HALT = "It cannot be halted yet, and the servers keep trying: "


class UndoStatus(Status):
    UNDER_WAY = "being undone", "busy", "Being undone"
    WHOLE = "undone", "off", "Undone"
    PARTLY = "partly undone", "warn", "Partly undone"


@dataclass(frozen=True)
class Undoing:
    """The undo that stands for a run."""

    run: Run
    changed_since: int

    @property
    def is_complete(self) -> bool:
        return self.run.state == RunState.SUCCEEDED and not self.changed_since

    @property
    def leaves_nothing(self) -> bool:
        """Says whether a further undo would be pointless, or in this one's way."""
        return self.is_complete or not self.run.ended_at

    @property
    def status(self) -> UndoStatus:
        if not self.run.ended_at:
            return UndoStatus.UNDER_WAY
        return UndoStatus.WHOLE if self.is_complete else UndoStatus.PARTLY

    def __str__(self) -> str:
        if not self.run.ended_at:
            return f"{self.run} is undoing it."
        if self.run.state != RunState.SUCCEEDED:
            return f"{self.run} has undone a part of it."
        if self.changed_since:
            return f"{self.run} has undone it, but for {self.changed_since:,} that had changed."
        return f"{self.run} has undone it."


def undoing(run: Run) -> Undoing | None:
    """Finds the run's undo. One that has been undone in its turn no longer counts."""
    if not (undo := run.undone_by()):
        return None
    if (redo := undoing(undo)) and redo.is_complete:
        return None
    return Undoing(undo, undo.counters().get("changed_since", 0))


def of_the_present(run: Run) -> list[str]:
    notices = [str(undoing(run) or "")]
    if run.is_working:
        notices += place(run.layout, Server.objects.candidates(run.needs)).left_out
    elif run.state in WORKING | HALTING and (failure := _failures_to_halt(run).last()):
        notices.append(failure.message)
    elif run.ended_at:
        notices += _left_out_to_the_end(run)
    return notices


def log_failure_to_halt(run: Run, error: str) -> None:
    message = storable(CANNOT_HALT + error)
    if not _failures_to_halt(run).filter(message=message).exists():
        run.log(message, Event.Level.WARNING)


def _left_out_to_the_end(run: Run) -> list[str]:
    logged = run.events.filter(level=Event.Level.WARNING, message__endswith=LEFT_OUT)
    if not (messages := list(logged.values_list("message", flat=True))):
        return []
    servers = set(run.tasks.filter(done__gt=0).values_list("server", flat=True))
    of_those_that_worked = tuple(f"Server {name} " for name in servers)
    return [in_the_past(each) for each in messages if not each.startswith(of_those_that_worked)]


def _failures_to_halt(run: Run) -> QuerySet[Event]:
    """Finds those since someone last asked something of the run."""
    asked = run.events.filter(message__startswith="Asked to ").values_list("pk", flat=True).last()
    return run.events.filter(message__startswith=CANNOT_HALT, pk__gt=asked or 0)
