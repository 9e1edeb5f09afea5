from dataclasses import asdict

from auditlog.registry import auditlog
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.urls import reverse

from splitter.engine.models.configuration import Configuration
from splitter.engine.models.routine import NOT_CONFIGURATION, Routine
from splitter.engine.request import KEYS, MAX_NAME, Request

# The configuration is a foreign key, and a saved request takes over no run.
REQUEST_FIELDS = [key for key in KEYS if key not in ("configuration", "take_over")]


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

    class Meta:
        ordering = ["name"]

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


auditlog.register(Job, exclude_fields=NOT_CONFIGURATION)
