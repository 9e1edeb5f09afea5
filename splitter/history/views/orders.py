from typing import Any

import django_tables2 as tables
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from console.kit.files.export import Export
from console.kit.forms import style
from console.kit.refusal import Refusal, some
from console.kit.ui.pages import download, page, posted_key, render, user_of
from splitter.engine.start import distribute_data
from splitter.history import coverage, waivers
from splitter.history.index import choice
from splitter.history.index.base import MAX_RESULTS
from splitter.history.kinds import export_orders
from splitter.history.models import Enterprise, Heading, IndexException, Order
from splitter.history.runs import archive, rebuild
from splitter.history.search import SearchForm
from splitter.history.views.tables import CoverageTable, ResultTable

PER_PAGE = 50
LAST_PAGE = MAX_RESULTS // PER_PAGE


@page("history.view_order")
def search(request: HttpRequest) -> HttpResponseBase:
    form = style(SearchForm(request.GET or None))
    form.fields["enterprise"].widget.attrs["list"] = "known-enterprises"
    context: dict[str, Any] = {"form": form, "enterprises": Enterprise.codes()}
    if (old := Enterprise.objects.filter(has_old_documents=True)) and choice.uses_server():
        context["old_documents"] = some([each.code for each in old])
    if form.is_valid():
        if "format" in request.GET:
            return download(request, "orders", export_orders(form.search(0, MAX_RESULTS).orders))
        typed = request.GET.get("page", "")[:9]
        number = min(max(int(typed), 1), LAST_PAGE) if typed.isdecimal() else 1
        try:
            hits = form.search((number - 1) * PER_PAGE, PER_PAGE)
        except Refusal as refusal:
            context["problem"] = refusal
        else:
            context |= {
                "hits": hits,
                "table": ResultTable(hits.orders),
                "page": Paginator(range(min(hits.count, MAX_RESULTS)), PER_PAGE).get_page(number),
                "most": MAX_RESULTS,
            }
    return render(request, "history/search.html", "Order search", **context)


@page("history.view_order")
def show_order(request: HttpRequest, pk: int) -> HttpResponse:
    order = get_object_or_404(Order, pk=pk)
    context = {
        "order": order,
        "contents": order.contents(Heading.names()).items(),
        "exception": IndexException.objects.filter(order=pk).first(),
    }
    return render(request, "history/order.html", f"Order {order}", **context)


@page("history.view_order")
def show_coverage(request: HttpRequest) -> HttpResponseBase:
    codes = Enterprise.codes()
    if not codes:
        return render(request, "history/coverage.html", "Coverage")
    Enterprise.require(enterprise := request.GET.get("enterprise", codes[0]))
    rows, problem = coverage.grid(enterprise), None
    try:
        with choice.reading() as index:
            coverage.add_indexed(rows, index.count_by_month(enterprise))
    except Refusal as refusal:
        problem = refusal
    if "format" in request.GET:
        cells = ({**coverage.as_dict(row), "criteria": ", ".join(row.criteria)} for row in rows)
        export = Export(coverage.FIELDS, ([*each.values()] for each in cells))
        return download(request, "coverage", export)
    table = CoverageTable(rows, orderable=True)
    tables.RequestConfig(request, paginate={"per_page": 120}).configure(table)
    context = {
        "enterprise": enterprise,
        "enterprises": codes,
        "table": table,
        "problem": problem,
        "gaps": some([row.month for row in rows if row.uncovered], 12),
        "total": {
            name: sum(getattr(row, name) for row in rows)
            for name in [*coverage.COUNTS, "pending", "uncovered", "lost"]
        },
    }
    return render(request, "history/coverage.html", "Coverage", **context)


@page("engine.start_run")
def archive_orders(request: HttpRequest) -> HttpResponse:
    codes = Enterprise.codes()
    asked = request.POST or (request.GET if "older_than" in request.GET else None)
    initial = {"enterprise": request.GET.get("enterprise", codes[0] if len(codes) == 1 else "")}
    form = style(archive.ArchiveParameters(asked, initial=initial))
    form.fields["enterprise"].widget.attrs["list"] = "known-enterprises"
    preview = None
    if form.is_valid():
        try:
            if request.method == "POST":
                wanted = archive.request_for(**form.cleaned_data)
                return redirect(distribute_data(wanted, user_of(request), posted_key(request)))
            preview = archive.preview(**form.cleaned_data)
        except Refusal as refusal:
            form.add_error(refusal.field or None, str(refusal))
    context = {"form": form, "preview": preview, "enterprises": codes}
    return render(request, "history/archive.html", "Archive orders", **context)


@page("engine.start_run")
@require_POST
def rebuild_index(request: HttpRequest) -> HttpResponse:
    wanted = rebuild.request_for(request.POST.get("enterprise", ""))
    return redirect(distribute_data(wanted, user_of(request), posted_key(request)))


@page("history.waive_exception")
@require_POST
def waive(request: HttpRequest, pk: int) -> HttpResponse:
    waived = request.POST.get("action") != "reopen"
    messages.info(request, waivers.set_waived(IndexException.objects.filter(pk=pk), waived))
    return redirect("admin:history_indexexception_changelist")
