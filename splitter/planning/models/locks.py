from functools import cached_property
from typing import Any

from django.db import models
from django.db.models.functions import Now

from splitter.engine.models import Run
from splitter.planning.rules.operation import Claim, Operation


def operations(frozen: dict[str, Any]) -> list[Operation]:
    return [Operation.load(step, frozen["variables"]) for step in frozen["steps"]]


def claims(frozen: dict[str, Any]) -> list[Claim]:
    found = [claim for each in operations(frozen) for claim in each.claims()]
    return [claim for place, claim in enumerate(found) if claim not in found[:place]]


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
        return f"run {self.run_id} (the sequence {self.run.frozen['sequence']}{user})"

    @cached_property
    def claims(self) -> list[Claim]:
        return claims(self.run.frozen)


class Release(models.Model):
    """What the locked data was like when a run that may go on let go of it."""

    run = models.OneToOneField(Run, models.CASCADE, related_name="+")
    digests = models.JSONField(help_text="One for each claim.")

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Release by run {self.run_id}"
