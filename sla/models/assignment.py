from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Now
from django.urls import reverse
from django.utils import timezone

from console.kit.ui.status import Status
from sla.models.service_level import ServiceLevel
from sla.rules import case

UNRESOLVED = Q(resolved=None)
WITHDRAWN = UNRESOLVED & Q(withdrawn__isnull=False)
OPEN = UNRESOLVED & Q(withdrawn=None)
HALTED = Q(paused__isnull=False) | Q(withdrawn__isnull=False)
RUNNING = UNRESOLVED & Q(paused=None)
OVERDUE = RUNNING & Q(deadline__lte=Now())
AT_RISK = RUNNING & (
    Q(goal__lte=Now()) & (Q(deadline__gt=Now()) | Q(deadline=None))
    | Q(deadline__gt=Now(), deadline__lte=Now() + (F("deadline") - F("start")) / 4)
)
FAILING = Q(failures__gt=0)
PARKED = Q(failures__gte=case.ATTEMPTS)
MISSED = Q(resolved__gt=F("deadline"))


class EventType(Status):
    GOAL = case.GOAL, "warn", "Goal"
    DEADLINE = case.DEADLINE, "bad", "Deadline"
    LATE = case.LATE, "bad", "Late"


class State(Status):
    ON_TRACK = "on_track", "busy", "On track"
    AT_RISK = "at_risk", "warn", "At risk"
    OVERDUE = "overdue", "bad", "Overdue"
    PAUSED = "paused", "idle", "Paused"
    WITHDRAWN = "withdrawn", "off", "Withdrawn"
    PARKED = "parked", "bad", "Parked"
    ON_TIME = "on_time", "good", "Resolved on time"
    LATE = "late", "off", "Resolved late"


class Assignment(models.Model):
    """Written only through `sla.store`, which derives `next_type` and `wake_at`."""

    key = models.CharField("id", max_length=255, help_text="Your own, such as a ticket's number.")
    # Each event rewrites the row's entry in every index, so there are few. A constraint would cost
    # a query for each imported row: see `store.hold_levels`.
    service_level = models.ForeignKey(
        ServiceLevel,
        models.PROTECT,
        related_name="assignments",
        db_index=False,
        db_constraint=False,
    )
    start = models.DateTimeField()
    assignee = models.CharField(max_length=255, blank=True)
    given_assignee = models.CharField(max_length=255, help_text="Whom a file last named.")
    escalated = models.BooleanField(help_text="Whether an event has reassigned it.")
    own_deadline = models.DateTimeField(null=True)
    goal = models.DateTimeField(null=True)
    deadline = models.DateTimeField(null=True, help_text="Its own, or else the rule's.")
    next_late = models.DateTimeField(null=True)
    resolved = models.DateTimeField(null=True)
    paused = models.DateTimeField(null=True, help_text="Since when.")
    pauses = ArrayField(models.DateTimeField(), help_text="The start and end of each that is over.")
    urgency = models.PositiveSmallIntegerField()
    goal_fired = models.BooleanField()
    deadline_fired = models.BooleanField()
    lates_fired = models.PositiveIntegerField()
    tries = models.PositiveSmallIntegerField(
        db_default=0, help_text="Of its next event's action, each counted before it begins."
    )
    failures = models.PositiveSmallIntegerField(help_text="Of its next event's action.")
    error = models.TextField()
    retry_at = models.DateTimeField(null=True)
    next_type = models.CharField(max_length=8, choices=EventType)
    wake_at = models.DateTimeField(null=True, help_text="When the agent is to take it up.")
    given_resolved = models.DateTimeField(null=True, help_text="What a file last gave.")
    former_deadlines = models.PositiveIntegerField(
        db_default=0, help_text="How many fired, and were then moved later."
    )
    former_lates = models.PositiveIntegerField(db_default=0, help_text="That followed those.")
    fired_until = models.DateTimeField(
        null=True, help_text="When the last deadline or late event that has fired was due."
    )
    overridden_deadline = models.DateTimeField(
        null=True, help_text="The rule's, while it is resolved and has its own."
    )
    reopened = models.DateTimeField(null=True, help_text="When a person last reopened it.")
    withdrawn = models.DateTimeField(
        null=True, help_text="Since when its linked row is gone. It is paused meanwhile."
    )
    events_purged = models.BooleanField(db_default=False)

    class Meta:
        verbose_name = "SLA assignment"
        indexes = [
            models.Index(
                "next_type", "wake_at", "id", name="sla_due", condition=Q(wake_at__isnull=False)
            ),
            models.Index(
                F("urgency").desc(), "deadline", "id", name="sla_urgent", condition=UNRESOLVED
            ),
            models.Index("resolved", name="sla_resolved", condition=Q(resolved__isnull=False)),
            models.Index("failures", name="sla_failing", condition=FAILING),
            models.Index("id", name="sla_halted", condition=HALTED),
        ]
        constraints = [
            models.UniqueConstraint(fields=["key"], name="sla_assignment_once"),
            models.CheckConstraint(
                name="sla_urgency_in_range",
                condition=Q(urgency__range=(case.FIRST_URGENCY, case.TOP_URGENCY)),
            ),
            models.CheckConstraint(
                name="sla_only_running_are_due", condition=RUNNING | Q(wake_at=None)
            ),
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("sla_assignment", args=[self.pk])

    @property
    def outcome(self) -> str:
        if self.withdrawn and not self.resolved:
            return State.WITHDRAWN.value
        return case.outcome(self.resolved, self.deadline)

    @property
    def state(self) -> State:
        now = timezone.now()
        if self.resolved or self.withdrawn:
            return State(self.outcome)
        if self.paused:
            return State.PAUSED
        if self.failures >= case.ATTEMPTS:
            return State.PARKED
        if self.deadline and self.deadline <= now:
            return State.OVERDUE
        closing = self.deadline and self.deadline <= now + (self.deadline - self.start) / 4
        return State.AT_RISK if closing or (self.goal and self.goal <= now) else State.ON_TRACK


class Event(models.Model):
    assignment = models.ForeignKey(
        Assignment, models.CASCADE, related_name="events", db_index=False
    )
    type = models.CharField(max_length=8, choices=EventType)
    number = models.PositiveIntegerField()
    due = models.DateTimeField()
    fired = models.DateTimeField(db_default=Now())
    urgency = models.PositiveSmallIntegerField("urgency after")
    reassigned = models.CharField("reassigned to", max_length=255, blank=True)
    acted = models.BooleanField(help_text="False where it was only recorded.")

    class Meta:
        verbose_name = "SLA event"
        default_permissions = ["view"]
        constraints = [
            models.UniqueConstraint(fields=["assignment", "type", "number"], name="sla_event_once")
        ]

    def __str__(self) -> str:
        is_numbered = self.type == case.LATE or self.number > 1
        return f"{self.type.capitalize()} {self.number}" if is_numbered else self.type.capitalize()


class Note(models.Model):
    """What people and files did to an assignment, for its timeline."""

    assignment = models.ForeignKey(Assignment, models.CASCADE, related_name="notes")
    at = models.DateTimeField(db_default=Now())
    text = models.TextField()
    author = models.CharField(max_length=150)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.text
