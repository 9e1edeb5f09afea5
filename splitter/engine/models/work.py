"""The parts of a run: steps, their tasks and chunks, and each time a task held a slot."""

from typing import Any

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from splitter.engine.keys import Keys
from splitter.engine.states import OPEN, TASK_TRANSITIONS, Outcome, TaskState


class Step(models.Model):
    run = models.ForeignKey("Run", models.CASCADE, related_name="steps", db_index=False)
    number = models.PositiveIntegerField()
    of = models.PositiveIntegerField(default=1)
    label = models.CharField(max_length=200)
    subject = models.TextField(
        default="", help_text="What its keys stand for. Steps of one subject can compare keys."
    )
    context = models.JSONField()
    key_type = models.CharField(max_length=10)
    chunk_size = models.PositiveIntegerField()
    total = models.BigIntegerField(default=0)
    pause_at = models.BigIntegerField(null=True, help_text="The position at which a trial ends.")

    class Meta:
        ordering = ["number"]
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="step_staged_once")]

    def __str__(self) -> str:
        return self.label


class TaskQuerySet(models.QuerySet["Task"]):
    def move(self, state: TaskState, **changes: Any) -> int:
        """Changes the state of those tasks that the table allows to, and counts them.

        This is the only way a task changes state.
        """
        return self.filter(state__in=TASK_TRANSITIONS[state]).update(state=state, **changes)

    def queue(self) -> int:
        return self.move(TaskState.QUEUED, ready_at=Now())


class Task(models.Model):
    """One server's share of a step or, without a step, the planner that selects the next."""

    run = models.ForeignKey("Run", models.CASCADE, related_name="tasks")
    step = models.ForeignKey(Step, models.CASCADE, null=True, related_name="tasks")
    server = models.CharField(max_length=100, blank=True)
    state = models.CharField(max_length=10, choices=TaskState, default=TaskState.QUEUED)
    attempt = models.PositiveIntegerField(default=0)
    ready_at = models.DateTimeField(db_default=Now())
    waiting = models.TextField(blank=True, help_text="Why it holds back.")
    retries = models.PositiveIntegerField(default=0)
    crashes = models.PositiveIntegerField(default=0, help_text="Of a planner; chunks count theirs.")
    planned = models.BigIntegerField(default=0)
    done = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    blamed = models.BigIntegerField(
        default=0, help_text="Its rows that count against the run's failure limit."
    )
    counters = models.JSONField(default=dict)

    objects = TaskQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        default_permissions = []
        indexes = [
            models.Index(fields=["state"], condition=Q(state__in=sorted(OPEN)), name="task_open")
        ]
        constraints = [
            models.UniqueConstraint(fields=["run"], condition=Q(step=None), name="one_planner")
        ]

    def __str__(self) -> str:
        return f"Task {self.pk}" if self.step_id else "Planning"

    @property
    def status(self) -> TaskState:
        return TaskState(self.state)


class Attempt(models.Model):
    """One time that a task held a slot.

    It has a row of its own, so that a heartbeat never waits for a chunk's lock on the task.
    """

    task = models.ForeignKey(Task, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    server = models.CharField(max_length=100)
    instance = models.UUIDField()
    pid = models.PositiveIntegerField()
    started_at = models.DateTimeField(db_default=Now())
    heartbeat_at = models.DateTimeField(db_default=Now())
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=12, choices=Outcome, blank=True)
    activity = models.CharField(max_length=200, blank=True)
    share = models.FloatField(null=True, help_text="How much of a long chunk is done, 0 to 1.")

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(
                fields=["task"], condition=Q(ended_at=None), name="one_live_attempt"
            )
        ]

    def __str__(self) -> str:
        return f"attempt {self.pk}"

    @property
    def tag(self) -> str:
        """The application name of its database connections."""
        return f"loadsplitter attempt {self.pk}"


class ChunkQuerySet(models.QuerySet["Chunk"]):
    def pending(self) -> "ChunkQuerySet":
        """Finds the chunks still to do.

        Keys that were never reached go before those tried again.
        """
        return self.filter(finished_at=None).order_by("round", "position")


class Chunk(models.Model):
    step = models.ForeignKey(Step, models.CASCADE, related_name="chunks", db_index=False)
    task = models.ForeignKey(Task, models.CASCADE, null=True, related_name="chunks")
    position = models.BigIntegerField(help_text="The number of the step's keys before it.")
    round = models.PositiveIntegerField(default=0, db_default=0, help_text="Goes up at a retry.")
    size = models.PositiveIntegerField()
    literal = models.TextField(help_text="Its keys, as a PostgreSQL array.")
    crashes = models.PositiveSmallIntegerField(default=0, db_default=0)
    done = models.PositiveIntegerField(default=0, db_default=0)
    failed = models.PositiveIntegerField(default=0, db_default=0)
    finished_at = models.DateTimeField(null=True)

    objects = ChunkQuerySet.as_manager()

    class Meta:
        default_permissions = []
        indexes = [
            models.Index(
                fields=["task", "round", "position"],
                condition=Q(finished_at=None),
                name="chunk_pending",
            )
        ]
        constraints = [
            models.UniqueConstraint(fields=["step", "position", "round"], name="chunk_staged_once"),
            models.CheckConstraint(
                condition=Q(size__gte=models.F("done") + models.F("failed")), name="never_over_100"
            ),
        ]

    def __str__(self) -> str:
        return f"keys {self.position + 1:,} to {self.position + self.size:,}"

    def keys(self, key_type: str) -> Keys:
        return Keys(self.literal, self.size, key_type, self.position, self.round)
