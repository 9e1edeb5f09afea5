from typing import Any

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Router, Schema

from console.kit.endpoints import Bearer
from console.kit.ui.pages import user_of
from splitter.engine.models import Run
from splitter.statement.rehearsal import samples
from splitter.statement.rehearsal.frozen import Report

router = Router()


class RehearsalOut(Schema):
    state: str
    error: str
    report: Report | None
    sample: samples.Rows | None


@router.get(
    "rehearsals/{int:id}", auth=Bearer("engine.view_run"), response=RehearsalOut, tags=["Runs"]
)
def show_rehearsal(request: HttpRequest, id: int) -> Any:
    """The sample is given once, to whoever asked for the rehearsal and may write SQL."""
    run = get_object_or_404(Run, pk=id, component_name="rehearsal")
    sample = samples.claim_for(run, user_of(request))
    return {"state": run.state, "error": run.error, "report": Report.of(run), "sample": sample}
