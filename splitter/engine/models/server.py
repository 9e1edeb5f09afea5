from collections.abc import Collection

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Func, OuterRef, Q, Subquery
from django.db.models.functions import Now

from splitter.engine.models.work import Attempt
from splitter.engine.rules.split import Candidate
from splitter.engine.states import Drained, ServerState
from splitter.engine.timing import DEAD_AFTER

LIVE = Q(stopped=False, heartbeat_at__gt=Now() - DEAD_AFTER)


class ServerQuerySet(models.QuerySet["Server"]):
    def accepting(self) -> "ServerQuerySet":
        return self.filter(LIVE, drained=False)

    def with_status(self) -> "ServerQuerySet":
        attempts = Attempt.objects.filter(instance=OuterRef("instance"), ended_at=None)
        busy = attempts.order_by().values(count=Func("pk", function="count"))
        return self.annotate(live=LIVE, busy=Subquery(busy))

    def candidates(self, needs: Collection[str] = ()) -> list[Candidate]:
        return [
            Candidate(
                each.name, each.slots, each.live, each.drained, sorted({*needs} - {*each.offers})
            )
            for each in self.with_status().order_by("pk")
        ]


class Server(models.Model):
    name = models.CharField(max_length=100, unique=True)
    slots = models.PositiveIntegerField()
    host = models.CharField(max_length=255)
    offers = ArrayField(models.TextField(), default=list)
    instance = models.UUIDField(help_text="The worker process that last took this name.")
    drained = models.BooleanField(default=False)
    stopped = models.BooleanField(default=False)
    started_at = models.DateTimeField("started", db_default=Now())
    heartbeat_at = models.DateTimeField("last heartbeat", db_default=Now())

    objects = ServerQuerySet.as_manager()
    live: bool
    busy: int

    class Meta:
        ordering = ["name"]
        default_permissions = ["view", "delete"]
        permissions = [("drain_server", "Can drain and enable servers")]

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> ServerState:
        if not self.live:
            return ServerState.OFFLINE
        return ServerState.DRAINING if self.drained else ServerState.ONLINE

    @property
    def status(self) -> ServerState | Drained:
        is_done = self.state == ServerState.DRAINING and not self.busy
        return Drained.DRAINED if is_done else self.state


class Turn(models.Model):
    """Who is ticking an agent that runs on one server at a time, and when the next may."""

    agent = models.CharField(max_length=100, primary_key=True)
    holder = models.CharField(max_length=63, blank=True)
    due_at = models.DateTimeField(db_default=Now())

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.agent
