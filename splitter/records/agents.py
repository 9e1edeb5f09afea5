from datetime import timedelta

from django.db.models import Max
from django.db.models.functions import Now

from splitter.engine.agent_registry import agent
from splitter.engine.models import Run
from splitter.engine.preferences import RETENTION_DAYS
from splitter.engine.states import RunState
from splitter.records.models import StagedRow


@agent(every=3600)
def purge_staged_rows(server: str) -> None:
    """Removes old staged rows that a run has used.

    Those that still wait for one are the user's to remove.
    """
    cutoff = Now() - timedelta(days=RETENTION_DAYS.get())
    requests = StagedRow.objects.values_list("request_id").annotate(last=Max("staged_at"))
    for request_id, last_staged in requests.filter(last__lt=cutoff):
        runs = Run.objects.filter(request_data__request_id=request_id)
        used = runs.filter(state=RunState.SUCCEEDED, ended_at__gte=last_staged)
        if used.exists() and not runs.filter(purged=False).exists():
            StagedRow.objects.filter(request_id=request_id, staged_at__lte=last_staged).delete()
