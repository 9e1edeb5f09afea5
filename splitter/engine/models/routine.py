from datetime import datetime
from itertools import islice
from typing import Any, Self

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.core.validators import RegexValidator
from django.db import models

from console.kit import sql
from console.kit.forms import as_validation_error
from console.kit.refusal import unknown
from splitter.engine.rules import cron

NOT_CONFIGURATION = ["next_at", "schedule_error"]


class Routine(models.Model):
    """What a job and a chain share: a name, a schedule, and who hears how it ended."""

    name = models.CharField(max_length=100, unique=True, help_text="Commands and the API use it.")
    schedule = models.CharField(
        max_length=100,
        blank=True,
        help_text="As in cron: minute, hour, day, month, weekday. “30 2 * * *” is daily at 02:30. "
        "Default: none.",
    )
    time_zone = models.CharField(
        max_length=64,
        blank=True,
        help_text="Such as Europe/Amsterdam. Default: the installation's.",
    )
    # A name, so that a dump applies to an installation whose users are yet to be made.
    run_as = models.CharField(
        max_length=150,
        blank=True,
        help_text="The user whose permissions a scheduled run has. Default: none, like a command.",
    )
    schedule_paused = models.BooleanField(
        default=False, help_text="Times that pass while it is paused are not made up. Default: off."
    )
    notify = models.CharField(
        max_length=10,
        default="badly",
        choices=[("badly", "When it ends badly"), ("always", "At every end"), ("never", "Never")],
        help_text="Default: when it ends badly.",
    )
    channels = ArrayField(
        models.CharField(
            max_length=100, validators=[RegexValidator(r"^\w+$", "Not a channel's name.")]
        ),
        default=list,
        blank=True,
        help_text="One to a line. Default: those of NotificationChannels.",
    )
    next_at = models.DateTimeField("next run", null=True, editable=False)
    schedule_error = models.TextField(blank=True, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        timing = {
            name: getattr(self, name) for name in ("schedule", "time_zone", "schedule_paused")
        }
        unchanged = type(self)._default_manager.filter(pk=self.pk, **timing)
        # Read again, because the schedule may have fired since this row was loaded.
        self.next_at = unchanged.values_list("next_at", flat=True).first() or self.following()
        super().save(*args, **kwargs)

    def clean(self) -> None:
        if self.schedule:
            with as_validation_error():
                cron.check(self.schedule, self.zone)

    @classmethod
    def find(cls, name: str) -> Self:
        rows = cls._default_manager
        if found := rows.filter(name=name).first():
            return found
        raise unknown(str(cls._meta.verbose_name), name, rows.values_list("name", flat=True))

    @property
    def zone(self) -> str:
        return self.time_zone or settings.TIME_ZONE

    @property
    def schedule_in_words(self) -> str:
        return self.schedule and cron.explain(self.schedule)

    def following(self) -> datetime | None:
        return None if self.schedule_paused else next(iter(self.upcoming(1)), None)

    def upcoming(self, count: int = 5) -> list[datetime]:
        if not self.schedule:
            return []
        ((now,),) = sql.fetch("SELECT clock_timestamp()")
        return list(islice(cron.times(self.schedule, self.zone, now), count))
