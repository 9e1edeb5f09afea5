from auditlog.registry import auditlog
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse
from django.utils import timezone

from splitter.engine.models.job import Job
from splitter.engine.models.routine import NOT_CONFIGURATION, Routine
from splitter.engine.rules.chain_graph import Node
from splitter.engine.states import ProcessState


class Chain(Routine):
    edited_by = models.CharField(max_length=150, blank=True, editable=False)

    class Meta:
        verbose_name = "process chain"
        ordering = ["name"]

    def get_absolute_url(self) -> str:
        return reverse("chain", args=[self.pk])


def predecessors(when: str) -> "ArrayField[list[str], list[str]]":
    help_text = f"The processes that it follows {when}, one to a line. Default: none."
    return ArrayField(models.TextField(), default=list, blank=True, help_text=help_text)


class Process(models.Model):
    chain = models.ForeignKey(Chain, models.CASCADE, related_name="processes")
    job = models.ForeignKey(Job, models.PROTECT, help_text="What it runs.")
    name = models.CharField(max_length=100, blank=True, help_text="Default: the job's name.")
    on_success = predecessors("when they succeed")
    on_error = predecessors("when they do not")
    always = predecessors("however they end")
    wait_for = models.CharField(
        max_length=3,
        default="all",
        choices=[("all", "All its predecessors"), ("any", "Any one of them")],
        help_text="Either way it starts once. Default: all.",
    )
    inputs = models.JSONField(
        default=dict,
        blank=True,
        encoder=DjangoJSONEncoder,
        help_text="A value for each of the job's inputs, such as “customer: 77”, one to a line.",
    )

    class Meta:
        verbose_name_plural = "processes"
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.job_id:
            self.name = self.name or self.job.name

    @property
    def node(self) -> Node:
        named = {"success": self.on_success, "error": self.on_error, "always": self.always}
        return Node(self.name, [(name, on) for on in named for name in named[on]], self.wait_for)


class ChainRun(models.Model):
    chain = models.ForeignKey(Chain, models.SET_NULL, null=True, related_name="runs")
    title = models.CharField("chain", max_length=100)
    state = models.CharField(max_length=10, choices=ProcessState, default=ProcessState.RUNNING)
    is_scheduled = models.BooleanField(default=False, help_text="Until a person restarts it.")
    cancelling = models.BooleanField(default=False)
    idempotency_key = models.CharField(max_length=255, blank=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, verbose_name="started by"
    )
    run_as = models.CharField(
        max_length=150,
        blank=True,
        help_text="Whose permissions its runs have: who started it, or last restarted it.",
    )
    confirmed_at = models.DateTimeField(
        null=True, help_text="Set if its last restart was confirmed, whatever other runs had done."
    )
    created_at = models.DateTimeField("started", db_default=Now())
    ended_at = models.DateTimeField("ended", null=True)

    class Meta:
        ordering = ["-pk"]
        default_permissions = ["view"]
        constraints = [
            models.UniqueConstraint(
                fields=["idempotency_key"],
                condition=~Q(idempotency_key=""),
                name="one_chain_run_a_key",
            )
        ]

    def __str__(self) -> str:
        return f"Chain run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("chain_run", args=[self.pk])

    @property
    def status(self) -> ProcessState:
        return ProcessState(self.state)

    @property
    def seconds(self) -> float:
        return round(((self.ended_at or timezone.now()) - self.created_at).total_seconds(), 3)


class ProcessRun(models.Model):
    """Its links and inputs are frozen as the chain starts. Its job is read when its turn comes."""

    chain_run = models.ForeignKey(ChainRun, models.CASCADE, related_name="processes")
    name = models.CharField(max_length=100)
    links = models.JSONField()
    wait_for = models.CharField(max_length=3)
    inputs = models.JSONField(default=dict)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    run = models.ForeignKey("Run", models.PROTECT, null=True, related_name="processes")
    waits_for = models.ForeignKey(
        "Run", models.SET_NULL, null=True, related_name="+", help_text="A run that is in its way."
    )
    state = models.CharField(max_length=10, choices=ProcessState, default=ProcessState.WAITING)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["pk"]
        default_permissions = []
        indexes = [
            models.Index(fields=["run"], condition=Q(state="running"), name="process_running")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def node(self) -> Node:
        return Node(self.name, self.links, self.wait_for)

    @property
    def status(self) -> ProcessState:
        return ProcessState(self.state)


auditlog.register(Chain, exclude_fields=[*NOT_CONFIGURATION, "edited_by"])
auditlog.register(Process)
