from django.forms import modelform_factory

from console.kit.section import Rows, Section
from splitter.engine.models import Configuration, ServerConfiguration

Section(
    "configurations",
    modelform_factory(Configuration, exclude=["id"]),
    order=10,
    lists={
        "servers": Rows(
            modelform_factory(ServerConfiguration, fields=["server", "priority", "tasks"]),
            parent="configuration",
        )
    },
)
