from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from splitter.assignment.models.people import Person
from splitter.engine.models import Run
from splitter.records.models import Record


class Assignment(models.Model):
    """Whoever writes these locks the record first.

    Triggers keep the two foreign keys, once for each statement. Constraints would be checked once
    for each row, which takes twice as long as writing it.
    """

    record = models.ForeignKey(
        Record, models.CASCADE, related_name="assignments", db_index=False, db_constraint=False
    )
    person = models.ForeignKey(
        Person,
        models.CASCADE,
        related_name="assignments",
        db_constraint=False,
        help_text="Who gets the record.",
    )
    primary = models.BooleanField(
        default=False, help_text="A manual primary stays the primary. Default: off."
    )
    manual = models.BooleanField(default=False, help_text="Runs keep a manual assignment.")
    score = models.IntegerField(null=True, blank=True)
    rule = models.TextField(blank=True)
    rule_ids = ArrayField(models.BigIntegerField(), default=list, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["record", "person"],
                name="assigned_once",
                violation_error_message="This person already has the record.",
            ),
            models.UniqueConstraint(
                fields=["record"], condition=Q(primary=True), name="one_primary"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.record} to {self.person}"


class Load(models.Model):
    """A person's load is the sum of their rows here, which a trigger on assignments keeps.

    One counter a person would be a hot row that every parallel chunk waits for.
    """

    person = models.ForeignKey(Person, models.DO_NOTHING, db_constraint=False, related_name="loads")
    amount = models.BigIntegerField()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.amount:+}"


class Change(models.Model):
    """What a run did to a record or, in reporting mode, would do. Undo restores `before`."""

    # No constraints: checking two for each record would cost more than writing it.
    run = models.ForeignKey(
        Run, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    record = models.ForeignKey(
        Record, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    before = models.TextField()
    after = models.TextField()
    gained = ArrayField(models.BigIntegerField())
    lost = ArrayField(models.BigIntegerField())

    class Meta:
        default_permissions = ["view"]
        constraints = [models.UniqueConstraint(fields=["run", "record"], name="changed_once")]

    def __str__(self) -> str:
        return f"{self.run} on {self.record_id}"


class Outcome(models.Model):
    """Those records of one chunk that a run has counted under the same counters."""

    run = models.ForeignKey(Run, models.DO_NOTHING, db_constraint=False, related_name="+")
    counters = ArrayField(models.TextField())
    records = ArrayField(models.BigIntegerField())

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.run}: {', '.join(self.counters)}"


class Tally(models.Model):
    """A run's changes, by person."""

    run = models.ForeignKey(Run, models.CASCADE, db_index=False, related_name="+")
    person = models.ForeignKey(Person, models.DO_NOTHING, db_constraint=False, related_name="+")
    gained = models.BigIntegerField()
    lost = models.BigIntegerField()

    class Meta:
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["run", "person"], name="tallied_once")]

    def __str__(self) -> str:
        return f"{self.run} for {self.person_id}"
