from typing import Any
from zoneinfo import available_timezones

from auditlog.registry import auditlog
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models, transaction

from console.kit.forms import as_validation_error
from console.kit.hours.arithmetic import Hours
from console.kit.hours.notation import DAYS
from console.kit.refusal import Refusal, unknown


def local_zone() -> str:
    return settings.TIME_ZONE


@as_validation_error()
def validate_zone(name: str) -> None:
    if name not in available_timezones():
        raise unknown("time zone", name, available_timezones())


@as_validation_error()
def validate_country(code: str) -> None:
    import holidays

    country, dash, region = code.partition("-")
    known = holidays.list_supported_countries(include_aliases=False)
    if country not in known:
        raise Refusal(f"{unknown('country', country, known)} Use its two-letter ISO code.")
    if dash and region not in known[country]:
        raise unknown(f"region of {country}", region, known[country])


class Calendar(models.Model):
    name = models.CharField(max_length=100, unique=True, help_text="Service levels refer to it.")
    time_zone = models.CharField(
        max_length=64,
        default=local_zone,
        validators=[validate_zone],
        help_text="Such as America/New_York. Default: the console's.",
    )
    hours = models.JSONField(
        error_messages={"blank": "A calendar needs working hours on at least one day."},
        help_text="A line for each day or range of days, such as “mon-fri: 09:00-12:00, "
        "13:00-17:00”. A night shift, 22:00-06:00, belongs to the day on which it begins.",
    )
    holidays = ArrayField(
        models.DateField(),
        default=list,
        blank=True,
        help_text="Days without working hours, one to a line, as 2026-12-25. Default: none.",
    )
    country = models.CharField(
        max_length=40,
        blank=True,
        validators=[validate_country],
        help_text="Adds the public holidays of a country or region, such as US or DE-BY, and its "
        "working weekend days. GB means England. Default: none.",
    )

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(
                name="sla_calendar_has_hours",
                condition=models.Q(hours__has_any_keys=DAYS),
                violation_error_message="A calendar needs working hours on at least one day.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        before = Calendar.objects.filter(pk=self.pk).first()
        super().save(*args, **kwargs)
        if before and before.working_hours != self.working_hours:
            for level in self.service_levels.all():
                level.mark_outdated()

    @property
    def working_hours(self) -> Hours:
        days_off = frozenset(self.holidays)
        return Hours.of(self.time_zone, self.hours, days_off=days_off, country=self.country)


auditlog.register(Calendar)
