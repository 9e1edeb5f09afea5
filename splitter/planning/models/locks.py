from functools import cached_property

from django.db import models
from django.db.models.functions import Now

from splitter.engine.models import Run
from splitter.planning.frozen import SequenceSettings
from splitter.planning.rules.operation import Claim


class LockManager(models.Manager["Lock"]):
    def on(self, *cube_ids: int) -> list["Lock"]:
        return list(self.filter(cubes__in=cube_ids).distinct().select_related("run__user"))


class Lock(models.Model):
    """It begins and ends in the transactions that begin and end its run, so none is left behind."""

    run = models.OneToOneField(Run, models.CASCADE, related_name="master_lock")
    cubes = models.ManyToManyField("Cube", related_name="locks")
    taken_at = models.DateTimeField("taken", db_default=Now())

    objects = LockManager()

    class Meta:
        verbose_name = "master lock"
        ordering = ["pk"]
        default_permissions = ["view"]

    def __str__(self) -> str:
        user = f", started by {self.run.user}" if self.run.user else ""
        return f"run {self.run_id} (the sequence {self.settings.sequence}{user})"

    @cached_property
    def settings(self) -> SequenceSettings:
        return SequenceSettings.of(self.run)

    @cached_property
    def claims(self) -> list[Claim]:
        return self.settings.claims


class Release(models.Model):
    """What the locked data was like when a run that may go on let go of it."""

    run = models.OneToOneField(Run, models.CASCADE, related_name="+")
    digests = models.JSONField(help_text="One for each claim.")

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Release by run {self.run_id}"
