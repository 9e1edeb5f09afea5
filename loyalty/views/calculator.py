"""The screen that shows the two batching preferences, and what they save."""

from typing import Any

from django.contrib import messages
from django.db import transaction
from django.db.models import Avg, Count, Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from console.kit.config.system_preference import Preference
from console.kit.forms import style
from console.kit.refusal import Refusal
from console.kit.ui.pages import page, render
from loyalty import preferences
from loyalty.forms import WorkloadForm
from loyalty.models import PointBlock, Transaction
from loyalty.preferences import BATCH_PERCENT, BATCH_SIZE
from loyalty.rules.batching import Batching, Workload

BOTH: list[Preference[Any]] = [BATCH_SIZE, BATCH_PERCENT]


@page("kit.view_preferencevalue", "loyalty.view_pointblock")
def calculator(request: HttpRequest) -> HttpResponse:
    given = request.GET.dict()
    form = style(WorkloadForm(given if "accruals" in given else _backlog() | given))
    typed = {each.name: given.get(each.name, each.get() or "") for each in BOTH}
    rows, problem = [], ""
    if workload := form.workload:
        settings = {"No preferences": Batching(), "In effect": preferences.batching()}
        try:
            tried = Batching(_typed(BATCH_SIZE, typed), _typed(BATCH_PERCENT, typed))
            if tried != settings["In effect"]:
                settings["As typed"] = tried
        except Refusal as refusal:
            problem = str(refusal)
        settings["Recommended"] = workload.recommended()
        rows = [_row(name, batching, workload) for name, batching in settings.items()]
    return render(
        request,
        "loyalty/batching.html",
        "Batching of point block updates",
        form=form,
        inputs=[(each, typed[each.name]) for each in BOTH],
        workload=workload,
        rows=rows,
        problem=problem,
    )


@page("kit.change_preferencevalue")
@require_POST
def apply_batching(request: HttpRequest) -> HttpResponse:
    try:
        with transaction.atomic():
            for each in BOTH:
                each.set(request.POST.get(each.name, ""))
                each.remove_override()
    except Refusal as refusal:
        messages.error(request, str(refusal))
    else:
        now = " and ".join(f"{each.name} is {each.get() or 'undefined'}" for each in BOTH)
        messages.success(request, f"{now}, from the next run on.")
    return redirect("loyalty_batching")


def _typed(preference: Preference[Any], typed: dict[str, Any]) -> Any:
    return preference.clean(typed[preference.name]) if typed[preference.name] != "" else None


def _backlog() -> dict[str, Any]:
    accruals = Transaction.objects.filter(status="pending", type="accrual")
    pending = accruals.aggregate(count=Count("pk"), average=Avg("points"))
    largest = PointBlock.objects.filter(active=True).aggregate(most=Max("points"))["most"]
    return {
        "accruals": pending["count"] or 10_000,
        "points": round(pending["average"] or 0) or 10,
        "block": largest or 100_000,
        "processes": 1,
    }


def _row(name: str, batching: Batching, workload: Workload) -> dict[str, Any]:
    saved = workload.awarded - workload.updates(batching)
    return {
        "name": name,
        "batching": batching,
        "updates": workload.updates(batching),
        "saved": saved,
        "share": 100 * saved / (workload.awarded or 1),
    }
