from django.db import models

from console.kit.ui.status import Status


class RunState(Status):
    AWAITING_APPROVAL = "awaiting_approval", "warn", "Awaiting approval"
    PLANNING = "planning", "busy", "Planning"
    QUEUED = "queued", "idle", "Queued"
    RUNNING = "running", "busy", "Running"
    PAUSING = "pausing", "warn", "Pausing"
    PAUSED = "paused", "warn", "Paused"
    CANCELLING = "cancelling", "off", "Cancelling"
    CANCELLED = "cancelled", "off", "Cancelled"
    SUCCEEDED = "succeeded", "good", "Succeeded"
    PARTIAL = "partial", "warn", "Partial"
    FAILED = "failed", "bad", "Failed"


WORKING = frozenset({RunState.PLANNING, RunState.QUEUED, RunState.RUNNING})
HALTING = frozenset({RunState.PAUSING, RunState.CANCELLING})
RETRIABLE = frozenset({RunState.PARTIAL, RunState.FAILED})
ENDED = RETRIABLE | {RunState.SUCCEEDED, RunState.CANCELLED}
STOPPED_SHORT = RETRIABLE | {RunState.CANCELLED}
RESUMABLE = RETRIABLE | {RunState.PAUSED}

# Each state, and the only states from which a run may enter it.
TRANSITIONS: dict[RunState, frozenset[RunState]] = {
    # Only a new run waits for it.
    RunState.AWAITING_APPROVAL: frozenset(),
    # Approved. Or resumed or retried before its first step's keys were stored.
    RunState.PLANNING: RESUMABLE | {RunState.AWAITING_APPROVAL},
    # Its first step's keys are stored, or it was resumed or retried.
    RunState.QUEUED: RESUMABLE | {RunState.PLANNING},
    # A server has taken one of its tasks.
    RunState.RUNNING: frozenset({RunState.QUEUED}),
    # Asked to halt: from here on no chunk begins.
    RunState.PAUSING: WORKING,
    RunState.CANCELLING: WORKING | {RunState.PAUSING, RunState.PAUSED, RunState.AWAITING_APPROVAL},
    # Every attempt has been cut off: from here on nothing commits.
    RunState.PAUSED: frozenset({RunState.PAUSING}),
    RunState.CANCELLED: frozenset({RunState.CANCELLING}),
    # No step is left, or an error stopped it.
    RunState.SUCCEEDED: WORKING,
    RunState.PARTIAL: WORKING,
    RunState.FAILED: WORKING,
}


class TaskState(Status):
    QUEUED = "queued", "idle", "Queued"
    RUNNING = "running", "busy", "Running"
    PAUSED = "paused", "warn", "Paused"
    MOVED = "moved", "off", "Moved"
    CANCELLED = "cancelled", "off", "Cancelled"
    SUCCEEDED = "succeeded", "good", "Succeeded"
    FAILED = "failed", "bad", "Failed"


OPEN = frozenset({TaskState.QUEUED, TaskState.RUNNING, TaskState.PAUSED})
CLOSED = frozenset(TaskState) - OPEN

# Each state, and the only states from which a task may enter it.
TASK_TRANSITIONS: dict[TaskState, frozenset[TaskState]] = {
    # Handed back, rescued or resumed. A closed task is queued when it is given more to do.
    TaskState.QUEUED: CLOSED | {TaskState.RUNNING, TaskState.PAUSED},
    # A slot has claimed it.
    TaskState.RUNNING: frozenset({TaskState.QUEUED}),
    # Its run was halted. A closed task is cancelled when its source has lost some of its work.
    TaskState.PAUSED: frozenset({TaskState.QUEUED, TaskState.RUNNING}),
    TaskState.CANCELLED: frozenset(TaskState) - {TaskState.CANCELLED},
    # Its server is gone, and its chunks have passed to another task.
    TaskState.MOVED: frozenset({TaskState.QUEUED}),
    # It has no chunk left. A cancelled or failed task may turn out to have none.
    TaskState.SUCCEEDED: frozenset({TaskState.RUNNING, TaskState.CANCELLED, TaskState.FAILED}),
    TaskState.FAILED: frozenset({TaskState.RUNNING}),
}


class Outcome(Status):
    """How an attempt ended."""

    FINISHED = "finished", "good", "Finished"
    HANDED_BACK = "handed_back", "good", "Handed back"
    HALTED = "halted", "off", "Halted"
    LOST = "lost", "bad", "Lost contact, rescued"
    CRASHED = "crashed", "bad", "Process died, rescued"


class ServerState(Status):
    ONLINE = "online", "good", "Online"
    DRAINING = "draining", "warn", "Draining"
    OFFLINE = "offline", "bad", "Offline"


class Drained(Status):
    """What screens call a draining server once its last task has ended."""

    DRAINED = "drained", "off", "Drained"


class Priority(models.IntegerChoices):
    URGENT = 1
    HIGH = 2
    NORMAL = 3
    LOW = 4

    @classmethod
    def named(cls, name: str) -> "Priority":
        return cls[name.upper()]


class ProcessState(Status):
    """Of a process in a chain, and of the chain's run. Only a process waits or is skipped."""

    WAITING = "waiting", "idle", "Waiting"
    RUNNING = "running", "busy", "Running"
    SUCCEEDED = "succeeded", "good", "Succeeded"
    FAILED = "failed", "bad", "Failed"
    CANCELLED = "cancelled", "off", "Cancelled"
    SKIPPED = "skipped", "off", "Skipped"
    # A chain that a restore has brought back. It starts nothing until it is restarted.
    HELD = "held", "warn", "Held"
