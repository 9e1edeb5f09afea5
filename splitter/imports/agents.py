from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now

from splitter.engine.agent import agent
from splitter.engine.preferences import RETENTION_DAYS
from splitter.engine.states import RunState
from splitter.imports.models import UploadPart


@agent(every=3600)
def purge_old_files(server: str) -> None:
    """Removes the files that were never imported, or whose import was cancelled."""
    UploadPart.objects.filter(
        Q(upload__run=None) | Q(upload__run__state=RunState.CANCELLED),
        upload__created_at__lt=Now() - timedelta(days=RETENTION_DAYS.get()),
    ).delete()
