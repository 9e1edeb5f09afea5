import json
from typing import Any

import django_tables2 as tables
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.html import format_html
from django.views.decorators.http import require_POST
from django_tables2 import RequestConfig

from console.kit.refusal import Refusal
from console.kit.ui.pages import page, refusal_as_message, render
from console.kit.ui.tables import Table, ValueColumn
from console.kit.wording import counted, readable
from splitter.engine.views.start import start_from_page
from splitter.engine.views.tables import RunTable
from splitter.links.forms import LinkForm
from splitter.links.models import Cell, Link
from splitter.links.sync import outcome, settling
from splitter.links.sync.component import request_for
from splitter.links.sync.status import LinkStatus

ROWS_A_PAGE = 20
SEEN = ("key", "field", "theirs", "ours")
BUTTONS = """<span class="ls-row">
    <button class="ls-button" name="theirs" value="{seen}">Keep the table’s</button>
    <button class="ls-button" name="ours" value="{seen}">Write ours</button></span>"""


class ConflictTable(Table):
    key = ValueColumn("Id")
    field = tables.Column()
    theirs = ValueColumn("In the table", default="(empty)")
    ours = ValueColumn("Ours", default="(empty)")
    reason = ValueColumn()
    choice = tables.Column("Settle", empty_values=())

    def render_choice(self, record: Cell) -> str:
        return format_html(BUTTONS, seen=json.dumps([getattr(record, name) for name in SEEN]))


class BadRowTable(Table):
    key = ValueColumn("Id", default="(no id)")
    problem = ValueColumn()


class HistoryTable(RunTable):
    result = tables.Column(empty_values=())

    class Meta:
        exclude = ["percent", "total"]

    def render_result(self, record: Any) -> str:
        if record.asks:
            return "Stopped, as too many rows were gone"
        counts = {**record.counters(), "failed": record.failed}
        return ", ".join(
            counted(count, "conflict") if name == "conflicts" else f"{count:,} {name}"
            for name, count in counts.items()
            if count
        ).replace("_", " ")


@page("links.view_link")
def show(request: HttpRequest, pk: int) -> HttpResponse:
    link = get_object_or_404(Link.objects.select_related("standing"), pk=pk)
    status, may_settle = LinkStatus(link), request.user.has_perm("links.settle_conflict")
    # Before the list is read, so that settling all refuses if the list has any newer conflict.
    shown = settling.fingerprint(link) if may_settle else ""
    listed = {
        "conflicts": ConflictTable(
            outcome.conflicts(pk), prefix="c-", exclude=[] if may_settle else ["choice"]
        ),
        "bad_rows": BadRowTable(outcome.bad_rows(pk), prefix="b-"),
        "history": HistoryTable(
            status.runs.with_progress(), prefix="h-", empty_text="It has not been synced."
        ),
    }
    for table in listed.values():
        RequestConfig(request, paginate={"per_page": ROWS_A_PAGE}).configure(table)
    form = LinkForm(instance=link)
    pairs = [
        (field.label, readable(field.initial))
        for field in form
        if field.initial not in (*field.field.empty_values, False) and field.name != "name"
    ]
    context = {"link": link, "status": status, "shown": shown, "pairs": pairs, **listed}
    return render(request, "links/link.html", f"Link {link}", **context)


@page("engine.start_run")
@require_POST
def sync(request: HttpRequest, pk: int) -> HttpResponse:
    return redirect(start_from_page(request, request_for(get_object_or_404(Link, pk=pk))))


@page("links.settle_conflict", "engine.start_run")
@require_POST
def settle(request: HttpRequest, pk: int) -> HttpResponse:
    link = get_object_or_404(Link, pk=pk)
    with refusal_as_message(request), transaction.atomic():
        if not (count := _settle_what_was_seen(link, request.POST)):
            raise Refusal("That conflict has changed or gone since this page was shown.")
        start_from_page(request, request_for(link, only_changes=True))
        messages.success(request, f"Settled {counted(count, 'conflict')}. A sync is applying that.")
    return redirect(link)


def _settle_what_was_seen(link: Link, posted: Any) -> int:
    if posted.get("all") in settling.CHOICES:
        return settling.settle(link, posted["all"], shown=posted.get("shown") or "nothing")
    for choice in settling.CHOICES.keys() & posted.keys():
        try:
            seen = dict(zip(SEEN, json.loads(posted[choice]), strict=True))
        except (ValueError, TypeError):
            break
        return settling.settle(link, choice, seen=seen)
    return 0
