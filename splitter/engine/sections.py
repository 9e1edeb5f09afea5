from django.forms import modelform_factory

from console.kit.config.section import Section, Sublist
from splitter.engine.models import Configuration, Job, ServerConfiguration
from splitter.engine.models.job import REQUEST_FIELDS, ROLLOUT_FIELDS
from splitter.engine.rules import chain_graph
from splitter.engine.views.forms import ROUTINE_FIELDS, ChainForm, JobForm, ProcessForm

Section(
    "configurations",
    modelform_factory(Configuration, exclude=["id"]),
    order=10,
    lists={
        "servers": Sublist(
            modelform_factory(ServerConfiguration, fields=["server", "priority", "tasks"]),
            parent="configuration",
        )
    },
)
Section(
    "jobs",
    modelform_factory(
        Job, JobForm, fields=[*ROUTINE_FIELDS, "configuration", *REQUEST_FIELDS, *ROLLOUT_FIELDS]
    ),
    order=90,
)
Section(
    "chains",
    ChainForm,
    order=95,
    lists={
        "processes": Sublist(
            ProcessForm, "chain", check=lambda rows: chain_graph.ordered([row.node for row in rows])
        )
    },
)
