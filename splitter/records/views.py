from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse

from console.kit.files.text import tidy
from console.kit.forms import style
from console.kit.names import NameField, Watcher
from console.kit.refusal import Refusal, Unconfirmed
from console.kit.ui.pages import page, render, user_of
from console.kit.ui.stale import OPENED, Edit, deleted_meanwhile
from splitter.engine import component
from splitter.engine.models import Job, Run
from splitter.engine.request import Request
from splitter.engine.views.forms import JobForm
from splitter.engine.views.start import start_from_page
from splitter.records import where
from splitter.records.component import RecordComponent, staged_rows
from splitter.records.forms import RequestEditor
from splitter.records.models import ObjectType
from splitter.records.tables import record_table

FIRST_MATCHES = 5


@page("engine.start_run")
def distribute(request: HttpRequest) -> HttpResponse:
    if _has_yet_to_choose(request):
        return render(request, "records/choices.html", "Distribute Data", offered=_choices(request))
    editor = _editor(request, _template(request), request.POST)
    if request.method == "POST" and (wanted := editor.request()):
        try:
            return redirect(start_from_page(request, wanted))
        except Unconfirmed:
            raise
        except Refusal as refusal:
            editor.refuse(refusal)
    context = {"editor": editor, "offered": _offered(request)}
    return render(request, "records/distribute.html", "Distribute Data", **context)


@page("engine.add_job")
def new_job(request: HttpRequest) -> HttpResponse:
    if _has_yet_to_choose(request):
        return render(request, "records/choices.html", "New job", offered=_choices(request))
    return _edit(request, Job(), _template(request))


@page("engine.change_job")
@transaction.atomic
def edit_job(request: HttpRequest, pk: int) -> HttpResponse:
    jobs = Job.objects.select_for_update(no_key=True) if request.POST else Job.objects.all()
    if OPENED in request.POST and not jobs.filter(pk=pk).exists():
        return deleted_meanwhile(request, "job")
    job = get_object_or_404(jobs, pk=pk)
    stored = _editor(request, job.request, None)
    del stored.form.fields["take_over"]
    forms = [JobForm(instance=job), *stored.all_forms]
    edit = Edit(request.POST, forms, titles=stored.titles)
    return _edit(request, job, job.request, edit)


def _edit(request: HttpRequest, job: Job, like: Request, edit: Edit | None = None) -> HttpResponse:
    data, title = edit.data if edit else request.POST, f"Job: {job}" if job.pk else "New job"
    editor = _editor(request, like, data)
    del editor.form.fields["take_over"]
    saving = "save" in data
    form = JobForm(data if saving else None, instance=job, user=user_of(request))
    Watcher(data).watch(form)
    if saving and (wanted := editor.request()):
        editor.component.authorize(wanted, user_of(request), saved=False)
        job.request = _spelled_like(like, wanted) if job.pk else wanted
        if form.is_valid() and not (edit and edit.differences):
            return redirect(form.save())
    else:
        form.checks_request = False
    context = {
        "editor": editor,
        "edit": edit,
        "form": style(form),
        "offered": [] if job.pk else _offered(request),
    }
    return render(request, "records/job.html", title, **context)


def _spelled_like(stored: Request, wanted: Request) -> Request:
    """Keeps the stored parameters if they mean the same.

    The form posts its defaults too. That would count as an edit, and end a schedule's approval.
    """
    form = component.find(wanted.component).form
    with suppress(Refusal):
        if component.cleaned(form, stored.parameters) == component.cleaned(form, wanted.parameters):
            return replace(wanted, parameters=stored.parameters)
    return wanted


def _offered(request: HttpRequest) -> list[component.Component[Any]]:
    listed = (each for each in component.registry.values() if each.listed)
    allowed = [each for each in listed if request.user.has_perm(each.permission)]
    return sorted(allowed, key=lambda each: (not isinstance(each, RecordComponent), each.label))


def _has_yet_to_choose(request: HttpRequest) -> bool:
    return request.method == "GET" and not request.GET.keys() & {"component", "like", "take_over"}


def _choices(request: HttpRequest) -> list[component.Component[Any]]:
    """Lists what is offered, group by group, and otherwise in the order of registration."""
    offered, groups = _offered(request), list(component.Group)
    in_order = (each for each in component.registry.values() if each in offered)
    return sorted(in_order, key=lambda each: groups.index(each.group))


def _editor(request: HttpRequest, like: Request, data: QueryDict | None) -> RequestEditor:
    chosen = component.find(like.component)
    if not request.user.has_perm(chosen.permission):
        raise PermissionDenied
    editor = RequestEditor(chosen, data or None, like)
    # In the user's own components, a parameter called “source” or “user” may mean anything.
    watcher = Watcher(request.POST)
    for form in editor.all_forms:
        watcher.watch(form, only=NameField)
    return editor


@page("records.view_record")
def matches(request: HttpRequest, pk: int) -> HttpResponse:
    object_type = get_object_or_404(ObjectType, pk=pk)
    context: dict[str, object] = {"object_type": object_type}
    try:
        records = where.select(object_type, request.POST.get(f"t{pk}-where", ""))
        if request.POST.get("mode") == "read":
            if not (request_id := tidy(request.POST.get("request_id", "")).strip()):
                raise Refusal("Read mode needs the request id of the staged rows.")
            staged = staged_rows(request_id, object_type.name)
            records = records.filter(key__in=staged.values("key"))
            context["request_id"] = request_id
        context["count"] = records.count()
        context["table"] = record_table(object_type, records.order_by("key")[:FIRST_MATCHES])
    except Refusal as refusal:
        context["problem"] = str(refusal)
    return TemplateResponse(request, "records/matches.html", context)


def _template(request: HttpRequest) -> Request:
    """Gives the request that the form starts from: an earlier run's, or a blank one."""
    for name in ("like", "take_over"):
        if (number := request.GET.get(name, "")).isdecimal():
            earlier = get_object_or_404(Run, pk=number)
            return replace(earlier.request, take_over=earlier.pk if name == "take_over" else None)
    default = next((each.name for each in _offered(request)), "")
    return Request(request.GET.get("component", default))
