from datetime import timedelta
from typing import Any

from auditlog.registry import auditlog
from django.db import models, transaction
from django.db.models.functions import Now
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.urls import reverse

from console.kit import sql
from console.kit.forms import bind
from console.kit.hours.lengths import parse_length
from console.kit.refusal import unknown
from splitter.engine.models import Run
from splitter.links.frozen import Definition
from splitter.sources.forms import Limits

# A link has millions of these. `forget` deletes them, where the ORM would first load them all.
IN_BULK: dict[str, Any] = {
    "on_delete": models.DO_NOTHING,
    "db_constraint": False,
    "db_index": False,
    "related_name": "+",
}


class Link(models.Model):
    class Direction(models.TextChoices):
        IN = "in", "In: the table is the application's"
        OUT = "out", "Out: the table is a copy of an export"

    name = models.CharField(max_length=100, unique=True, help_text="Commands use it.")
    source = models.CharField("data source", max_length=100)
    table = models.CharField(max_length=300, help_text="Such as account, or sales.account.")
    kind = models.CharField(max_length=50)
    direction = models.CharField(
        max_length=3, choices=Direction, default=Direction.IN, help_text="Default: in."
    )
    map = models.JSONField(default=dict, blank=True)
    set = models.JSONField(default=dict, blank=True)
    leave_out = models.JSONField(default=list, blank=True)
    columns = models.JSONField(default=list, blank=True)
    where = models.TextField(blank=True)
    write_back = models.JSONField(default=dict, blank=True)
    time_zone = models.CharField(
        max_length=64, blank=True, help_text="Of times that name none. Default: the console's."
    )
    every = models.CharField(
        max_length=30,
        blank=True,
        help_text="Such as 30s or 1h: it keeps in step by itself. Default: only when asked.",
    )
    record_overdue = models.BooleanField(
        "record overdue SLA events without acting",
        default=False,
        help_text="At the first sync only. They raise urgency, but notify nobody, reassign nothing "
        "and call no action. Default: the agent fires them.",
    )
    to_schema = models.CharField(
        max_length=63,
        blank=True,
        help_text="Archiving moves the real rows to this schema. Default: it leaves them.",
    )
    to_source = models.CharField(max_length=100, blank=True)
    children = models.JSONField(default=list, blank=True)
    only = models.JSONField(default=dict, blank=True)
    limits = models.JSONField(default=dict, help_text="The time-outs and holds that are given.")

    class Meta:
        ordering = ["name"]
        permissions = [("settle_conflict", "Can settle a link's conflicts")]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.pk:
            self.lock()
        super().save(*args, **kwargs)
        again = {"next_sync_at": Now() if self.every else None, "resting_until": Now()}
        Standing.objects.update_or_create(link=self, defaults=again)

    def get_absolute_url(self) -> str:
        return reverse("link", args=[self.pk])

    @classmethod
    def find(cls, name: str) -> "Link":
        if found := cls.objects.filter(name=name).first():
            return found
        raise unknown("link", name, cls.objects.values_list("name", flat=True), "link")

    @property
    def definition(self) -> Definition:
        return Definition(**{name: getattr(self, name) for name in Definition.model_fields})

    @property
    def is_out(self) -> bool:
        return self.direction == self.Direction.OUT

    @property
    def interval(self) -> timedelta | None:
        return parse_length(self.every) if self.every else None

    @property
    def moves_rows(self) -> bool:
        return bool(self.to_schema or self.to_source or self.children)

    def all_limits(self) -> dict[str, Any]:
        return bind(Limits, self.limits).cleaned_data

    def lock(self, shared: bool = False) -> None:
        """Whoever works on its rows shares this lock, and whoever redefines it has it alone."""
        sql.lock(f"link {self.pk}", shared)

    def forget(self) -> None:
        """Forgets what it has read and written. What it has brought in stays."""
        for model in (Row, Cell, Sent, Change, Edit):
            sql.execute(f"DELETE FROM {model._meta.db_table} WHERE link_id = %s", [self.pk])


class Standing(models.Model):
    """How a link stands. Workers write it, and so it is apart from what users edit."""

    link = models.OneToOneField(Link, models.CASCADE, primary_key=True)
    origin = models.JSONField(default=list, help_text="The table and columns that gave its keys.")
    key_fields = models.JSONField(default=list, help_text="What those keys stand for.")
    written = models.JSONField(default=dict, help_text="The columns that its cells are about.")
    generation = models.PositiveIntegerField(default=1, help_text="Goes up when those change.")
    contents = models.JSONField(default=list, help_text="What a table of ours may hold by now.")
    history = models.TextField(db_default="", help_text="Both databases', when last compared.")
    in_step_at = models.DateTimeField(null=True)
    next_sync_at = models.DateTimeField(null=True)
    resting_until = models.DateTimeField(db_default=Now(), help_text="No agent looks before.")
    problem = models.TextField(blank=True, help_text="Why the last look at the source failed.")
    away_until = models.DateTimeField(db_default=Now(), help_text="No row is read again before.")

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"The standing of {self.link}"


class Sync(models.Model):
    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="link_sync")
    link = models.ForeignKey(Link, models.CASCADE, related_name="syncs")
    takes_in = models.BooleanField()
    asked_about = models.BigIntegerField(null=True, help_text="How many rows were gone then.")

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Run {self.run_id} of {self.link}"


class Row(models.Model):
    """A key of the table as it was last read. Whoever reads or writes its rows locks this first."""

    pk = models.CompositePrimaryKey("link", "key")
    link = models.ForeignKey(Link, **IN_BULK)
    key = models.TextField(db_collation="C")
    bucket = models.IntegerField()
    hash = models.BigIntegerField(
        null=True, help_text="Of its rows, without its cells' parts. Null while it has no rows."
    )
    generation = models.IntegerField(null=True, help_text="The link's, when it was last taken in.")
    problem = models.TextField(db_default="")
    missed_by = models.BigIntegerField(null=True, help_text="The run that may remove it.")
    is_withdrawn = models.BooleanField(db_default=False, help_text="Until its rows are back.")
    is_in_doubt = models.BooleanField(db_default=False, help_text="Its change may be our own.")

    class Meta:
        default_permissions = []
        indexes = [models.Index("link", name="links_bad_row", condition=~models.Q(problem=""))]

    def __str__(self) -> str:
        return self.key


class Cell(models.Model):
    """A value that is written back. `rules/cells.py` says what its fields mean."""

    pk = models.CompositePrimaryKey("link", "field", "key")
    link = models.ForeignKey(Link, **IN_BULK)
    field = models.TextField(db_collation="C")
    key = models.TextField(db_collation="C")
    bucket = models.IntegerField()
    hash = models.BigIntegerField()
    theirs = models.TextField(null=True)  # noqa: DJ001 (an empty text is no value of any column)
    agreed = models.TextField(null=True)  # noqa: DJ001
    ours = models.TextField(null=True)  # noqa: DJ001
    state = models.TextField()
    reason = models.TextField()
    is_initial = models.BooleanField()
    is_written = models.BooleanField(db_default=False)

    class Meta:
        default_permissions = []
        indexes = [
            models.Index("link", "key", name="links_open_cell", condition=~models.Q(state="agreed"))
        ]

    def __str__(self) -> str:
        return f"{self.field} of {self.key}"


class Sent(models.Model):
    """What one chunk is about to commit on the source. It stays if the chunk is never recorded."""

    id = models.UUIDField(primary_key=True)
    link = models.ForeignKey(Link, **IN_BULK)
    field = models.TextField()
    writes = models.JSONField(help_text="By key: our value, the table's, and that one's hash.")
    transaction = models.BigIntegerField(db_default=0, help_text="Its id on the source.")

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Writes of {self.field}"


class Change(models.Model):
    """A statement has written the link's kind of data. Triggers on the areas' tables add these."""

    link = models.ForeignKey(Link, **IN_BULK)
    is_deletion = models.BooleanField(help_text="A deletion is noted twice: also as a change.")
    at = models.DateTimeField(db_default=Now())

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"A change at {self.at}"


class Edit(models.Model):
    """An upload or a user has written the stored rows that have this id."""

    link = models.ForeignKey(Link, **IN_BULK)
    stored_id = models.TextField()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"An edit of {self.stored_id}"


@receiver(pre_delete, sender=Link)
def _forget_a_deleted_link(instance: Link, **_: Any) -> None:
    instance.lock()
    instance.forget()


auditlog.register(Link)
