from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import reverse

from console.kit.forms import style
from console.kit.refusal import Refusal
from console.kit.ui.pages import download, page, posted_key, render, user_of
from splitter.engine.models import Run
from splitter.engine.runs.overlap import link_to
from splitter.engine.start import started_with
from splitter.engine.states import RunState
from splitter.imports import kind_registry as kinds
from splitter.imports.components import ImportSettings
from splitter.imports.forms import UploadForm, as_posted
from splitter.imports.models import Upload
from splitter.imports.reading import last_choices
from splitter.imports.reading.preview import preview


@page("imports.add_upload")
def upload(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    allowed = [
        each for each in kinds.importable().values() if user.has_perm(each.import_permission)
    ]
    form = UploadForm(
        allowed, request.POST or None, request.FILES or None, initial=request.GET.dict()
    )
    if form.is_valid():
        file = form.cleaned_data["file"]
        stored = Upload(kind=form.cleaned_data["kind"], name=file.name, user=user)
        stored.store(file)
        query = _values_in_address(request) if stored.kind == request.GET.get("kind") else None
        return redirect(reverse("map_columns", args=[stored.pk], query=query))
    return render(request, "imports/upload.html", "Import a file", form=style(form), kinds=allowed)


@page("imports.add_upload")
def map_columns(request: HttpRequest, pk: int) -> HttpResponse:
    stored = get_object_or_404(Upload, pk=pk)
    kind = kinds.find(stored.kind)
    if not request.user.has_perm(kind.import_permission):
        raise PermissionDenied
    # Asked first, because an import that has succeeded no longer has its file.
    if earlier := started_with(posted_key(request), Run):
        return redirect(earlier)
    if (run := stored.run) and run.state == RunState.SUCCEEDED:
        raise Refusal(
            f"{run} has imported {stored}. To import it with other choices, upload it again.",
            alternatives=[link_to(run)],
        )
    data, posted, last = stored.read(), request.POST.dict(), None
    if stored.run and not posted:
        posted = as_posted(kind, ImportSettings.of(stored.run).options or {})
    elif not posted:
        last = last_choices.find(kind, data)
        posted = as_posted(kind, last.options if last else {}) | _values_in_address(request)
    shown = preview(kind, data, posted, user_of(request))
    if "start" in request.POST and shown.options:
        return redirect(stored.start(shown.options, user_of(request), posted_key(request)))
    context = {"upload": stored, "kind": kind, "preview": shown, "last_choices": last}
    if "HX-Request" in request.headers:
        return TemplateResponse(request, "imports/mapping.html", context)
    return render(request, "imports/map_columns.html", f"Import {stored.name}", **context)


@page()
def export(request: HttpRequest, name: str) -> HttpResponseBase:
    number = request.GET.get("run", "")
    return download_kind(request, name, int(number) if number.isdecimal() else None)


def download_kind(request: HttpRequest, name: str, run: int | None) -> HttpResponseBase:
    kind = kinds.find(name)
    if not request.user.has_perm(kind.export_permission):
        raise PermissionDenied
    only = {key: str(request.GET[key]) for key in request.GET if key not in ("format", "run")}
    return download(
        request, name, kind.export(get_object_or_404(Run, pk=run) if run else None, only)
    )


def _values_in_address(request: HttpRequest) -> dict[str, Any]:
    """Gives the fields that the linking page has filled in, as a cube's page does for its cube."""
    return {name: value for name, value in request.GET.items() if name.startswith("set-")}
