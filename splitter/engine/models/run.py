import uuid
from collections import Counter
from functools import cached_property
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Func, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce, JSONObject, Now
from django.urls import reverse
from django.utils import timezone

from console.kit.hours.arithmetic import Hours
from console.kit.refusal import Refusal
from console.kit.sql import storable
from splitter.engine.inputs import Input
from splitter.engine.models.job import Job
from splitter.engine.models.log import Event
from splitter.engine.models.work import Step, Task
from splitter.engine.request import Request
from splitter.engine.rules.split import Layout, Placement
from splitter.engine.states import (
    ENDED,
    HALTING,
    RETRIABLE,
    TRANSITIONS,
    WORKING,
    Priority,
    RunState,
)

MEASURE = "measure:"
"""Begins the name of a counter that says how the work went, and is no part of its result."""


class RunQuerySet(models.QuerySet["Run"]):
    def working(self) -> "RunQuerySet":
        return self.filter(state__in=WORKING, error="")

    def halting(self) -> "RunQuerySet":
        return self.filter(Q(state__in=HALTING) | Q(state__in=WORKING) & ~Q(error=""))

    def with_progress(self) -> "RunQuerySet":
        tasks = Task.objects.filter(run=OuterRef("pk")).order_by()
        steps = Step.objects.filter(run=OuterRef("pk")).order_by("-number")
        last = steps.values(json=JSONObject(number="number", of="of", total="total"))[:1]
        return self.defer("frozen").annotate(
            last_step=Subquery(last),
            **{
                name: Coalesce(Subquery(tasks.values(sum=Func(name, function="sum"))), 0)
                for name in ("done", "failed")
            },
        )

    def lock(self, pk: int) -> "Run":
        """Locks a run.

        Locks are taken in the order run, task, chunk. A chunk's transaction never takes the run's
        lock.
        """
        return self.select_for_update(no_key=True).defer("frozen").get(pk=pk)


class Run(models.Model):
    uuid = models.UUIDField(default=uuid.uuid4, unique=True)
    title = models.CharField(max_length=200)
    component_name = models.CharField("component", max_length=100)
    state = models.CharField(max_length=20, choices=RunState, default=RunState.PLANNING)
    error = models.TextField(blank=True, help_text="Why it stopped early.")
    asks = models.BooleanField(
        default=False, help_text="Whether its error is a question, which a retry must confirm."
    )
    epoch = models.PositiveIntegerField(default=1, help_text="Goes up at each resume and retry.")
    total = models.BigIntegerField(default=0)

    request_data = models.JSONField(encoder=DjangoJSONEncoder)
    layout_data = models.JSONField()
    frozen = models.JSONField(
        encoder=DjangoJSONEncoder, help_text="What the component fixed at the start."
    )
    needs = ArrayField(models.TextField(), help_text="What a server must offer.")
    priority = models.PositiveSmallIntegerField(choices=Priority)
    failure_limit = models.PositiveIntegerField(null=True)
    rate_limit = models.PositiveIntegerField(null=True)
    paced_until = models.DateTimeField(db_default=Now())
    takes_over = models.OneToOneField("self", models.PROTECT, null=True, related_name="successor")
    undoes = models.ForeignKey("self", models.PROTECT, null=True, related_name="undos")
    subjects = ArrayField(
        models.TextField(),
        default=list,
        help_text="Its job and its work. Runs that have one in common may repeat each other.",
    )
    confirmed_at = models.DateTimeField(
        null=True, help_text="When someone last let it go on, whatever other runs had done."
    )

    window = models.JSONField(default=dict, help_text="When it may work. Empty: always.")
    time_zone = models.CharField(max_length=64, blank=True, help_text="Of the window.")
    pause_after = models.CharField(max_length=20, blank=True, help_text="Until it has paused.")
    max_keys = models.BigIntegerField(null=True, help_text="Until it is resumed past them.")
    is_past_max_keys = models.BooleanField(default=False)
    approval = models.TextField(
        blank=True, help_text="If it needs one, what that is given for. A schedule's runs share it."
    )
    approved_by = models.CharField(max_length=200, blank=True)
    approved_at = models.DateTimeField(null=True)
    rehearsal = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="+", help_text="For whoever approves it."
    )

    job = models.ForeignKey("Job", models.SET_NULL, null=True, related_name="runs")
    idempotency_key = models.CharField(max_length=255, blank=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, verbose_name="started by"
    )
    created_at = models.DateTimeField("started", db_default=Now())
    ended_at = models.DateTimeField("ended", null=True)
    dismissed = models.BooleanField(default=False, help_text="Given up, and never to be retried.")
    purged = models.BooleanField(default=False)

    objects = RunQuerySet.as_manager()
    done: int
    failed: int
    last_step: dict[str, int] | None

    class Meta:
        ordering = ["-pk"]
        default_permissions = ["view"]
        permissions = [
            ("start_run", "Can start runs"),
            ("control_run", "Can pause, resume, cancel, retry and limit runs"),
            ("approve_run", "Can approve and reject runs that others have started"),
        ]
        indexes = [
            models.Index(fields=["state"], name="run_state"),
            GinIndex(fields=["subjects"], name="run_subjects"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["idempotency_key"], condition=~Q(idempotency_key=""), name="one_run_a_key"
            ),
            models.CheckConstraint(
                condition=Q(state__in=sorted(ENDED), ended_at__isnull=False)
                | ~Q(state__in=sorted(ENDED)) & Q(ended_at=None),
                name="ended_runs_have_an_end",
            ),
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @cached_property
    def request(self) -> Request:
        return Request.load(self.request_data)

    @cached_property
    def layout(self) -> Layout:
        return Layout.load(self.layout_data)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        stored = self.stored_inputs.all()
        if any(each.texts is None for each in stored):
            raise Refusal(f"{self} is past its retention period: its inputs are no longer known.")
        return {each.name: Input(each.type, each.texts or []) for each in stored}

    @property
    def shown_inputs(self) -> dict[str, str]:
        return {each.name: each.shown for each in self.listed_inputs}

    @property
    def listed_inputs(self) -> "models.QuerySet[Any]":
        return self.stored_inputs.defer("texts").order_by("name")

    @cached_property
    def hours(self) -> Hours | None:
        return Hours.of(self.time_zone, self.window) if self.window else None

    @property
    def status(self) -> RunState:
        return RunState(self.state)

    @property
    def is_working(self) -> bool:
        return self.state in WORKING and not self.error

    @property
    def is_at_rest(self) -> bool:
        return self.state in ENDED or self.state == RunState.PAUSED

    @property
    def is_taken_over(self) -> bool:
        return Run.objects.filter(takes_over=self).exists()

    @property
    def can_be_retried(self) -> bool:
        return self.state in RETRIABLE and not (self.dismissed or self.is_taken_over)

    def lineage(self) -> list["Run"]:
        """Lists this run, the run that it takes over, and so on back to the first."""
        runs = [self]
        while earlier := runs[-1].takes_over:
            runs.append(earlier)
        return runs

    def original_job(self) -> Job | None:
        """Finds its job. A corrected request has none, but answers to that of the earlier run."""
        return next((each.job for each in self.lineage() if each.job), None)

    def require_open_to(self, user: User | None) -> None:
        """Raises PermissionDenied, unless the user could have started its job."""
        if user and (job := self.original_job()):
            job.require_open_to(user)

    def undone_by(self) -> "Run | None":
        """Finds an undo that has restored some of this run's rows, or may yet do so."""
        undos = self.undos.all()
        return next(
            (each for each in undos if not each.ended_at or each.counters().get("restored")), None
        )

    def last_successor(self) -> "Run":
        """Finds the run that has last taken over this one's work or, with none, this run."""
        run = self
        while successor := Run.objects.filter(takes_over=run).first():
            run = successor
        return run

    @property
    def seconds(self) -> float:
        return round(((self.ended_at or timezone.now()) - self.created_at).total_seconds(), 3)

    @property
    def percent(self) -> int:
        """Later steps have no size yet, so going by keys it would drop as each begins."""
        if self.state == RunState.SUCCEEDED:
            return 100
        if not self.total:
            return 0
        left, step = self.total - self.done - self.failed, self.last_step
        by_keys = (self.total - left) * 100 // self.total
        if not step or step["of"] < step["number"]:
            return by_keys
        size = step["total"] or 1
        by_steps = (step["number"] * size - min(left, size)) * 100 // (step["of"] * size)
        return max(by_keys, by_steps) if step["number"] == step["of"] else by_steps

    def counters(self) -> dict[str, int]:
        return {name: each for name, each in self._totals().items() if not name.startswith(MEASURE)}

    def measured(self, name: str) -> int:
        return self._totals().get(MEASURE + name, 0)

    def _totals(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for each in self.tasks.values_list("counters", flat=True):
            totals.update(each)
        return dict(sorted(totals.items()))

    def move(self, state: RunState, **changes: Any) -> bool:
        """Changes the run's state, or returns False if the table forbids it.

        This is the only way a run changes state.
        """
        changes |= {"state": state, "ended_at": Now() if state in ENDED else None}
        moved = Run.objects.filter(pk=self.pk, state__in=TRANSITIONS[state]).update(**changes)
        self.refresh_from_db(fields=changes)
        return bool(moved)

    def log(self, message: str, level: Event.Level = Event.Level.INFO, server: str = "") -> None:
        Event.objects.create(run=self, message=storable(message), level=level, server=server)

    def note(self, message: str) -> None:
        """Tells the user something once, beside the run's result, where it stays for good.

        What may stop being true belongs in `runs/notices.py`.
        """
        self._log_once(message, Event.Level.NOTE)

    def log_placement(self, placement: Placement) -> None:
        for message in placement.left_out:
            self._log_once(message, Event.Level.WARNING)
        if placement.fallback:
            self.note(placement.fallback)

    def _log_once(self, message: str, level: Event.Level) -> None:
        if not self.events.filter(level=level, message=storable(message)).exists():
            self.log(message, level)
