import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from auditlog.registry import auditlog
from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import PermissionDenied
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models, transaction
from django.urls import reverse

from console.kit.forms import as_validation_error
from splitter.engine.inputs import Input, read_all
from splitter.engine.models.configuration import Configuration
from splitter.engine.models.routine import NOT_CONFIGURATION, Routine
from splitter.engine.request import KEYS, MAX_NAME, Request
from splitter.engine.rules import cron

# The configuration is a foreign key, and a saved request takes over no run.
REQUEST_FIELDS = [key for key in KEYS if key not in ("configuration", "take_over")]
ROLLOUT_FIELDS = [
    *("inputs", "schedule_inputs", "window", "pause_after", "max_keys", "approval", "groups")
]


class Job(Routine):
    """A saved request."""

    component = models.CharField(max_length=100)
    configuration = models.ForeignKey(Configuration, models.PROTECT, null=True, blank=True)
    parameters = models.JSONField(default=dict, blank=True, encoder=DjangoJSONEncoder)
    object_types = models.JSONField(default=list, blank=True, encoder=DjangoJSONEncoder)
    mode = models.CharField(max_length=5, blank=True)
    request_id = models.CharField(max_length=MAX_NAME, blank=True)
    priority = models.CharField(max_length=6, default="normal")
    chunk_size = models.PositiveIntegerField(null=True, blank=True)
    rate_limit = models.PositiveIntegerField(null=True, blank=True)
    failure_limit = models.PositiveIntegerField(null=True, blank=True)

    inputs = models.JSONField(
        default=dict,
        blank=True,
        help_text="What each start asks for, such as “customer: integer”, one to a line. SQL uses "
        "it as :customer. The types are integer, decimal, text, date, timestamp, boolean and uuid, "
        "and each with [] for a list. Default: none.",
    )
    schedule_inputs = models.JSONField(
        default=dict,
        blank=True,
        encoder=DjangoJSONEncoder,
        help_text="The values that the schedule gives them, such as “customer: 77”.",
    )
    window = models.JSONField(
        default=dict,
        blank=True,
        help_text="When it may work, in its time zone, such as “mon-fri: 22:00-05:00”. A line for "
        "each day or range of days. Default: always.",
    )
    pause_after = models.CharField(
        max_length=20,
        blank=True,
        help_text="A trial: it pauses once, after so many keys, or a share such as 1%. "
        "Default: never.",
    )
    max_keys = models.PositiveBigIntegerField(
        "most keys",
        null=True,
        blank=True,
        help_text="A run that selects more pauses before it changes anything. Default: no limit.",
    )
    approval = models.BooleanField(
        "needs approval",
        default=False,
        help_text="Each start waits for a second person. The schedule needs one approval, and "
        "another after each edit. Default: off.",
    )
    groups = ArrayField(
        models.CharField(max_length=150),
        default=list,
        blank=True,
        help_text="Who may start it, beside administrators, one group to a line. Default: whoever "
        "may start runs.",
    )
    revision = models.PositiveIntegerField(default=1, editable=False)
    edited_by = models.CharField(max_length=150, blank=True, editable=False)

    editor = ""
    """The name of the user who is saving it, on a screen."""

    class Meta:
        ordering = ["name"]

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        """Counts each edit, because an approval and a look are given for one revision."""
        if stored := Job.objects.select_for_update(no_key=True).filter(pk=self.pk).first():
            is_edited = stored._definition() != self._definition()
            self.revision = stored.revision + is_edited
            self.edited_by = self.editor if is_edited else stored.edited_by
        else:
            self.edited_by = self.editor
        super().save(*args, **kwargs)

    def _definition(self) -> str:
        names = [
            *REQUEST_FIELDS,
            *ROLLOUT_FIELDS,
            "configuration_id",
            "schedule",
            "time_zone",
            "run_as",
        ]
        return json.dumps(
            [getattr(self, name) for name in names], cls=DjangoJSONEncoder, sort_keys=True
        )

    def clean(self) -> None:
        super().clean()
        if self.window or self.inputs:
            with as_validation_error():
                cron.check_zone(self.zone)

    def is_open_to(self, user: User) -> bool:
        allowed = [*self.groups, "Administrator"]
        return not self.groups or user.is_superuser or user.groups.filter(name__in=allowed).exists()

    def require_open_to(self, user: User | None) -> None:
        """Raises PermissionDenied. Without a user, it is a command, which may do everything."""
        if user and not self.is_open_to(user):
            raise PermissionDenied(f"Only these groups may start {self}: {', '.join(self.groups)}.")

    def read_inputs(self, given: Mapping[str, Any]) -> dict[str, Input]:
        return read_all(self.inputs, given, self.zone)

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @property
    def request(self) -> Request:
        data = {name: getattr(self, name) for name in REQUEST_FIELDS}
        return Request.load(
            {**data, "configuration": self.configuration and self.configuration.name}
        )

    @request.setter
    def request(self, request: Request) -> None:
        data = asdict(request)
        for name in REQUEST_FIELDS:
            setattr(self, name, data[name])
        self.configuration = Configuration.objects.filter(name=request.configuration).first()


auditlog.register(Job, exclude_fields=[*NOT_CONFIGURATION, "revision", "edited_by"])
