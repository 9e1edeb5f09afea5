import logging
import shlex
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from auditlog.registry import auditlog
from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models, transaction

from console.kit.hours.lengths import parse_length
from console.kit.refusal import unknown
from console.kit.wording import counted
from sla import actions
from sla.models.calendar import Calendar, local_zone
from sla.rules.case import DEADLINE, GOAL, LATE, TOP_URGENCY, Rule, Step

logger = logging.getLogger(__name__)

LENGTHS = {GOAL: "goal_after", DEADLINE: "deadline_after", LATE: "late_every"}


def validate_length(text: str) -> None:
    try:
        parse_length(text)
    except ValueError as error:
        raise ValidationError(str(error)) from error


def validate_action(name: str) -> None:
    if name not in actions.registry:
        raise ValidationError(
            f"{unknown('action', name, actions.registry)} Actions are registered in the modules "
            "that LOADSPLITTER_MODULES names."
        )


def _length(label: str, help_text: str) -> "models.CharField[str, str]":
    return models.CharField(
        label, max_length=40, blank=True, validators=[validate_length], help_text=help_text
    )


def _urgency() -> "models.PositiveSmallIntegerField[int, int]":
    return models.PositiveSmallIntegerField(
        "raise urgency by",
        default=10,
        validators=[MaxValueValidator(TOP_URGENCY)],
        help_text="Urgency starts at 10 and stops at 100. Default: 10.",
    )


def _notify() -> "models.BooleanField[bool, bool]":
    return models.BooleanField("notify", default=True, help_text="Default: yes.")


def _channels() -> "ArrayField[list[str], list[str]]":
    name = RegexValidator(r"^\w+\Z", "A channel's name has only letters, digits and underscores.")
    return ArrayField(
        models.CharField(max_length=100, validators=[name]),
        verbose_name="channels",
        default=list,
        blank=True,
        help_text="One to a line. Default: those of the preference NotificationChannels.",
    )


def _reassign() -> "models.CharField[str, str]":
    return models.CharField(
        "reassign to", max_length=255, blank=True, help_text="Default: the assignee stays."
    )


def _action() -> "models.CharField[str, str]":
    return models.CharField(
        "action",
        max_length=100,
        blank=True,
        validators=[validate_action],
        help_text="The name of an action that you registered in Python. Default: none.",
    )


class ServiceLevel(models.Model):
    name = models.CharField(max_length=100, unique=True, help_text="Assignments refer to it.")
    calendar = models.ForeignKey(
        Calendar,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="service_levels",
        help_text="Only its working hours count. Default: time runs around the clock.",
    )
    goal_after = _length("after", "From the start, such as 90m or 2h. Default: no goal.")
    goal_urgency = _urgency()
    goal_notify = _notify()
    goal_channels = _channels()
    goal_reassign = _reassign()
    goal_action = _action()
    deadline_after = _length("after", "From the start. Default: only an assignment's own deadline.")
    deadline_urgency = _urgency()
    deadline_notify = _notify()
    deadline_channels = _channels()
    deadline_reassign = _reassign()
    deadline_action = _action()
    late_every = _length("every", "From the deadline. Default: no late events.")
    late_times = models.PositiveIntegerField(
        "times",
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="Default: until the assignment is resolved.",
    )
    late_urgency = _urgency()
    late_notify = _notify()
    late_channels = _channels()
    late_reassign = _reassign()
    late_action = _action()
    outdated = models.BooleanField(
        default=False,
        editable=False,
        help_text="Its times changed under open assignments, and nobody has yet decided on them.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        before = ServiceLevel.objects.filter(pk=self.pk).first()
        super().save(*args, **kwargs)
        if before and before._timing != self._timing:
            self.mark_outdated()

    def clean(self) -> None:
        texts = {name: getattr(self, name) for name in LENGTHS.values()}
        try:
            lengths = {name: parse_length(text) for name, text in texts.items() if text}
        except ValueError:
            return  # The field's validator has said so.
        for name, text in texts.items():
            if self.calendar_id and "d" in text.lower().replace("second", ""):
                message = "With a calendar, a day could be 24 hours or one shift. Give hours."
                raise ValidationError({name: message})
        if self.goal_after and self.deadline_after:  # noqa: SIM102
            if lengths["goal_after"] > lengths["deadline_after"]:
                raise ValidationError({"goal_after": "The goal must not be after the deadline."})
        # A deadline may come with the assignment. Without a length, the others could never act.
        for type in (GOAL, LATE):
            effects = ["reassign", "action", "channels"]
            if type == LATE:
                effects.append("times")
            if not texts[LENGTHS[type]] and any(getattr(self, f"{type}_{e}") for e in effects):
                raise ValidationError({LENGTHS[type]: "Say when, or this event never fires."})

    @property
    def rule(self) -> Rule:
        def step(type: str) -> Step:
            length = getattr(self, LENGTHS[type])
            urgency, notify, channels, reassign, action = (
                getattr(self, f"{type}_{name}")
                for name in ("urgency", "notify", "channels", "reassign", "action")
            )
            after = parse_length(length) if length else None
            return Step(after, urgency, notify, tuple(channels), reassign, action)

        hours = self.calendar.working_hours if self.calendar else None
        return Rule(self.name, {type: step(type) for type in LENGTHS}, hours, self.late_times)

    @property
    def zone(self) -> ZoneInfo:
        """In which its assignments' times are shown."""
        return ZoneInfo(self.calendar.time_zone if self.calendar else local_zone())

    @property
    def _timing(self) -> object:
        rule = self.rule
        return [step.length for step in rule.steps.values()], rule.hours, rule.late_times

    def count_open(self) -> int:
        return self.assignments.filter(resolved=None).count()

    def mark_outdated(self) -> None:
        if count := self.count_open():
            self.outdated = True
            ServiceLevel.objects.filter(pk=self.pk).update(outdated=True)
            # For whoever applies a file. A form leads to a page that says the same.
            message = (
                f"The times of {self} have changed, which affects "
                f"{counted(count, 'open assignment')}. To recompute them: distribute_data "
                f"--component sla_recompute --param {shlex.quote(f'service_level={self}')}"
                "\nTo see first how many events that would fire, add --param count_only=true"
            )
            transaction.on_commit(partial(logger.warning, "%s", message))


auditlog.register(ServiceLevel, exclude_fields=["outdated"])
