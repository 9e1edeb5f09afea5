from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.views.decorators.http import require_POST

from console.kit.ui.pages import page, posted_key, user_of
from splitter.engine.start import distribute_data
from splitter.history import coverage
from splitter.history.models import SyncCriteria
from splitter.history.rules import months
from splitter.history.runs import sync

SIZES = ["batch_size", "num_batches_to_buffer", "records_to_buffer"]
SCOPE = ["enterprise_code", "colony_id", "sync_from_year", "sync_to_year"]
PreviewForm = forms.modelform_factory(SyncCriteria, fields=SIZES + SCOPE)


@page("engine.start_run")
@require_POST
def trigger(request: HttpRequest, pk: int) -> HttpResponse:
    wanted = sync.request_for(get_object_or_404(SyncCriteria, pk=pk).name)
    return redirect(distribute_data(wanted, user_of(request), posted_key(request)))


@page("history.view_synccriteria")
def preview(request: HttpRequest) -> HttpResponse:
    """Shows what the form's values mean now, saved or not."""
    number = request.GET.get("saved", "")
    saved = SyncCriteria.objects.filter(pk=number).first() if number.isdecimal() else None
    # A viewer's page has no fields.
    typed = request.GET if "batch_size" in request.GET or not saved else forms.model_to_dict(saved)
    form = PreviewForm(typed, instance=saved)
    context: dict[str, Any] = {
        "problems": [
            f"{form[name].label}: {errors[0]}"
            for name, errors in form.errors.items()
            if form[name].data
        ]
    }
    if not form.errors.keys() & SIZES:
        context["sizes"] = form.instance.sizes
    if not form.errors.keys() & SCOPE:
        scope = form.instance.scope
        context["period"] = months.span(scope.first, scope.last)
        context["pending"] = pending = coverage.count_pending(scope)
        if "sizes" in context:
            context["rounds"] = -(-pending // form.instance.sizes.round)
    return TemplateResponse(request, "history/criteria_meaning.html", context)
