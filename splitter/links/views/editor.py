from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.views.decorators.http import require_POST

from console.kit import names
from console.kit.forms import style
from console.kit.refusal import Refusal
from console.kit.ui.known_by_name import asks_before_renaming
from console.kit.ui.pages import page, render, user_of
from console.kit.ui.stale import Edit, deleted_meanwhile
from splitter.links.admin import WRITE_SQL, jobs_that_sync
from splitter.links.forms import ONLY_FOR, ONLY_IN
from splitter.links.models import Link
from splitter.links.views.picker import PickedForm
from splitter.links.views.preview import preview

# What was chosen for one kind, or from one table, means nothing for another.
CHOSEN_FOR = {
    "direction": ("only", *ONLY_IN, *ONLY_FOR),
    "kind": ("only", "map", "set", "leave_out", "columns", "write_back", *ONLY_FOR),
    "table": ("map", "leave_out", "columns", "write_back", "children"),
}


@page(WRITE_SQL)
@transaction.atomic
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    if not user_of(request).has_perm("links.change_link" if pk else "links.add_link"):
        raise PermissionDenied
    is_posted = request.method == "POST"
    if pk and is_posted:
        Link(pk=pk).lock()
        if not Link.objects.filter(pk=pk).exists():
            return deleted_meanwhile(request, "link")
    link = get_object_or_404(Link, pk=pk) if pk else None
    title = f"Edit the link {link}" if link else "Link a table"
    edited = Edit(request.POST, [PickedForm(instance=link)]) if link else None
    proposed = {"kind": request.GET.get("kind"), "every": "1m"}
    data = (edited.data if edited else request.POST) if is_posted else None
    asking = asks_before_renaming(PickedForm, request, jobs_that_sync)
    form = style(asking(data, instance=link, initial=None if link else proposed))
    names.Watcher(request.POST).watch(form)
    if form.is_valid() and not (edited and edited.differences):
        return redirect(form.save())
    return render(request, "links/edit.html", title, form=form, edit=edited, link=link)


@page(WRITE_SQL)
@require_POST
def lay_out(request: HttpRequest) -> HttpResponse:
    """Lays the fields out again for what has just been chosen, and checks nothing yet."""
    typed = {each.name: each.data for each in PickedForm(request.POST)}
    changed = request.headers.get("HX-Trigger-Name", "")
    typed |= dict.fromkeys(CHOSEN_FOR.get(changed, ()))
    form = style(PickedForm(initial=typed))
    return TemplateResponse(request, "links/fields.html", {"form": form})


@page(WRITE_SQL)
@require_POST
def show_preview(request: HttpRequest) -> HttpResponse:
    number = request.POST.get("link", "")
    stored = Link.objects.filter(pk=number).first() if number.isdecimal() else None
    form = PickedForm(request.POST, instance=stored)
    context: dict[str, object] = {"is_new": not stored}
    if errors := [(name, each[0]) for name, each in form.errors.items() if name != "name"]:
        name, error = errors[0]
        context["problem"] = f"{form[name].label}: {error}" if name in form.fields else error
    else:
        try:
            context["preview"] = preview(form.instance)
        except Refusal as refusal:
            context["problem"] = str(refusal)
    return TemplateResponse(request, "links/preview.html", context)
