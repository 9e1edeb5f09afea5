from dataclasses import replace
from uuid import uuid4

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse

from console.kit.pages import page, render, user_of
from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from splitter.records import where
from splitter.records.forms import RequestEditor
from splitter.records.models import ObjectType
from splitter.records.tables import record_table

FIRST_MATCHES = 5


@page("engine.start_run")
def distribute(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    offered = [
        each
        for each in component.registry.values()
        if each.listed and user.has_perm(each.permission)
    ]
    like = _template(request, offered[0].name)
    chosen = next((each for each in offered if each.name == like.component), None)
    if chosen is None:
        raise Refusal(f"You cannot start the component {like.component} from this form.")
    editor = RequestEditor(chosen, request.POST or None, like)
    token = request.POST.get("token", "")[:32] or uuid4().hex
    if request.method == "POST" and (wanted := editor.request()):
        try:
            return redirect(distribute_data(wanted, user, key=f"form {token}"))
        except Refusal as refusal:
            editor.refuse(refusal)
    context = {"editor": editor, "offered": offered, "token": token}
    return render(request, "records/distribute.html", "Distribute Data", **context)


@page("records.view_record")
def matches(request: HttpRequest, pk: int) -> HttpResponse:
    object_type = get_object_or_404(ObjectType, pk=pk)
    context: dict[str, object] = {"object_type": object_type}
    try:
        records = where.select(object_type, request.POST.get(f"t{pk}-where", ""))
        context["count"] = records.count()
        context["table"] = record_table(object_type, records.order_by("key")[:FIRST_MATCHES])
    except Refusal as refusal:
        context["problem"] = str(refusal)
    return TemplateResponse(request, "records/matches.html", context)


def _template(request: HttpRequest, default: str) -> Request:
    """The request that the form starts from: an earlier run's, or a blank one."""
    for name in ("like", "take_over"):
        if (number := request.GET.get(name, "")).isdecimal():
            earlier = get_object_or_404(Run, pk=number)
            return replace(earlier.request, take_over=earlier.pk if name == "take_over" else None)
    return Request(request.GET.get("component", default))
