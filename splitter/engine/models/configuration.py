from typing import Any

from auditlog.registry import auditlog
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models import Q

from console.kit.refusal import quote, suggest
from splitter.engine.rules.split import Layout, Place


class ConfigurationManager(models.Manager["Configuration"]):
    def layout(self, name: str = "") -> Layout:
        """Reads the configuration of that name or id or, given neither, the default one."""
        found = self.filter(Q(name=name) if name else Q(is_default=True)).first()
        if not found and name.isdecimal() and len(name) < 19:
            found = self.filter(pk=int(name)).first()
        if found:
            return found.layout()
        if not name:
            return Layout(problem="No configuration was named, and none is the default.")
        hint = suggest(name, self.values_list("name", flat=True))
        return Layout(name, problem=f"There is no configuration {quote(name)}. {hint}")


class Configuration(models.Model):
    SHIPPED = "All servers"

    id = models.BigAutoField("configuration id", primary_key=True)
    name = models.CharField(max_length=100, unique=True, help_text="Requests and jobs use it.")
    threshold = models.PositiveIntegerField(
        default=1000, help_text="Up to this many rows go to one task. Default: 1,000."
    )
    minimum_batch_size = models.PositiveIntegerField(
        default=500,
        validators=[MinValueValidator(1)],
        help_text="Above the threshold, no task gets fewer rows than this. Default: 500.",
    )
    every_server = models.BooleanField(
        "use every server",
        default=False,
        help_text="After the servers listed below, use all others, with a task for each of their "
        "slots. Default: off.",
    )
    is_default = models.BooleanField(
        "default",
        default=False,
        help_text="Use it for requests that name no configuration. Default: off.",
    )

    objects = ConfigurationManager()

    class Meta:
        verbose_name = "load splitter configuration"
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(condition=Q(minimum_batch_size__gte=1), name="batch_above_zero"),
            models.UniqueConstraint(
                fields=["is_default"], condition=Q(is_default=True), name="one_default"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.is_default:
            for former in Configuration.objects.filter(is_default=True).exclude(pk=self.pk):
                former.is_default = False
                former.save()
        super().save(*args, **kwargs)

    def clean(self) -> None:
        # Every fresh installation has it, so a dump without it could not be reproduced.
        shipped = Configuration.objects.filter(pk=self.pk, name=self.SHIPPED)
        if self.name != self.SHIPPED and shipped.exists():
            raise ValidationError({"name": "The built-in configuration keeps its name."})

    def validate_constraints(self, exclude: Any = None) -> None:
        # A new default is no conflict: saving it relieves the former one.
        super().validate_constraints({*(exclude or ()), "is_default"})

    def layout(self) -> Layout:
        places = [Place(each.server, each.tasks) for each in self.servers.all()]
        return Layout(self.name, self.threshold, self.minimum_batch_size, places, self.every_server)


class ServerConfiguration(models.Model):
    MAX_TASKS = 1000

    configuration = models.ForeignKey(Configuration, models.CASCADE, related_name="servers")
    priority = models.PositiveIntegerField(
        default=100, help_text="The lowest number is filled first. Default: 100."
    )
    server = models.CharField(max_length=100, help_text="The name given to `worker --server`.")
    tasks = models.PositiveIntegerField(
        "number of tasks",
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_TASKS)],
        help_text="The most tasks that one step puts on this server. Default: 1.",
    )

    class Meta:
        ordering = ["priority", "server"]
        constraints = [
            models.UniqueConstraint(
                fields=["configuration", "server"],
                name="server_listed_once",
                violation_error_message="This server is listed twice.",
            ),
            models.CheckConstraint(condition=Q(tasks__gte=1), name="tasks_above_zero"),
        ]

    def __str__(self) -> str:
        return f"{self.server} in {self.configuration}"


auditlog.register(Configuration)
auditlog.register(ServerConfiguration)
