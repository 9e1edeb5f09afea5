import django_tables2 as tables
from django.http import HttpRequest, HttpResponseBase

from console.kit.files.export import Export
from console.kit.forms import style
from console.kit.ui.pages import download, page, render
from sla.forms import PeriodForm
from sla.views import figures
from sla.views.tables import AttainmentTable

COLUMNS = ["period", "resolved", "on_time", "late", "percent"]


@page("sla.view_assignment")
def attainment(request: HttpRequest) -> HttpResponseBase:
    form = style(PeriodForm(request.GET))
    form.is_valid()
    by = form.cleaned_data.get("by") or "week"
    periods = figures.attainment(by, form.cleaned_data.get("service_level"))
    if "format" in request.GET:
        rows = ([period[name] for name in COLUMNS] for period in periods)
        return download(request, "sla-attainment", Export(COLUMNS, rows))
    table = AttainmentTable(periods, orderable=True)
    tables.RequestConfig(request, paginate={"per_page": 50}).configure(table)
    resolved, late = (sum(each[name] for each in periods) for name in ("resolved", "late"))
    return render(
        request,
        "sla/attainment.html",
        "Attainment",
        form=form,
        by=by,
        table=table,
        chart=periods[: figures.PERIODS][::-1],
        total={"resolved": resolved, "on_time": resolved - late, "late": late},
        percent=figures.percent(resolved - late, resolved),
    )
