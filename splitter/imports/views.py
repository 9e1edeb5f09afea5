from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse

from console.kit.forms import style
from console.kit.ui.pages import download, page, posted_key, render, user_of
from splitter.engine.models import Run
from splitter.engine.start import started_with
from splitter.imports import kind_registry as kinds
from splitter.imports.components import ImportSettings
from splitter.imports.forms import UploadForm
from splitter.imports.models import Upload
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
        return redirect("map_columns", stored.pk)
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
    posted = request.POST.dict() or _earlier_choices(stored)
    shown = preview(kind, stored.read(), posted, user_of(request))
    if "start" in request.POST and shown.options:
        return redirect(stored.start(shown.options, user_of(request), posted_key(request)))
    context = {"upload": stored, "kind": kind, "preview": shown}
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


def _earlier_choices(stored: Upload) -> dict[str, str]:
    """Gives the choices of a refused import, for the form to start from."""
    choices = dict((stored.run and ImportSettings.of(stored.run).options) or {})
    for option in ("map", "set", "type"):
        choices |= {f"{option}-{name}": value for name, value in choices.pop(option, {}).items()}
    return choices
