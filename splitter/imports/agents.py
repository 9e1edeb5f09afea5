from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now

from splitter.engine.agent_registry import agent, for_each
from splitter.engine.models import Run
from splitter.engine.preferences import RETENTION_DAYS
from splitter.engine.runs import control
from splitter.engine.states import RunState
from splitter.imports.components import Import
from splitter.imports.models import UploadPart


@agent(every=3600)
def purge_old_files(server: str) -> None:
    """Removes the files that were never imported, or whose import was refused or cancelled."""
    cutoff = Now() - timedelta(days=RETENTION_DAYS.get())
    # A refused import has saved nothing, and without its file it cannot be retried.
    refused = Run.objects.filter(component_name=Import.name, state=RunState.FAILED, successor=None)
    old = refused.filter(dismissed=False, ended_at__lt=cutoff)
    for_each(old.values_list("pk", flat=True), control.dismiss)
    given_up = Q(upload__run__state=RunState.CANCELLED) | Q(upload__run__dismissed=True)
    UploadPart.objects.filter(
        Q(upload__run=None) | given_up, upload__created_at__lt=cutoff
    ).delete()
