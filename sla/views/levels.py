from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from console.kit.audit import log_action
from console.kit.ui.pages import page, posted_key, render, user_of
from sla import recomputing
from sla.components import Recompute
from sla.models import ServiceLevel
from splitter.engine.request import Request
from splitter.engine.start import distribute_data


@page("sla.change_servicelevel")
def recompute(request: HttpRequest, pk: int) -> HttpResponse:
    level = get_object_or_404(ServiceLevel, pk=pk)
    if "keep" in request.POST:
        ServiceLevel.objects.filter(pk=pk).update(outdated=False)
        log_action(level, "Keep the times of open assignments")
        return redirect("admin:sla_servicelevel_changelist")
    if request.method == "POST":
        given = {"service_level": level.name, "record_overdue": "record" in request.POST}
        wanted = Request(Recompute.name, parameters=given)
        return redirect(distribute_data(wanted, user_of(request), posted_key(request)))
    context = {"level": level, "forecast": recomputing.forecast(level)}
    return render(request, "sla/recompute.html", f"Recompute {level}?", **context)
