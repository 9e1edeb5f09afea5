from uuid import uuid4

import django_tables2 as tables
from django.contrib import messages
from django.db.models import Sum, Window
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from console.kit import sql
from console.kit.files.export import Export
from console.kit.forms import style
from console.kit.refusal import Refusal, quote
from console.kit.ui.pages import download, page, posted_key, render, user_of
from console.kit.ui.status import badge
from console.kit.ui.tables import NumberColumn, Table
from loyalty.components import Engine
from loyalty.forms import TransactionForm
from loyalty.ledger import realtime, reconciliation, store
from loyalty.models import Member, Transaction
from splitter.engine.request import Request
from splitter.engine.start import distribute_data

MOST_LISTED = 100
VERDICTS = {True: badge("Agrees", "good"), False: badge("Differs", "bad")}


class StatementTable(Table):
    day = tables.DateColumn(verbose_name="Date", format="Y-m-d")
    type = tables.Column()
    transaction__key = tables.Column("Transaction")
    block__name = tables.Column("Block")
    expires = tables.DateColumn(format="Y-m-d")
    points = NumberColumn()
    balance = NumberColumn()

    class Meta:
        empty_text = "Nothing has been processed for this member."

    def render_type(self, value: str) -> str:
        return value.capitalize()


@page("loyalty.view_member", "loyalty.view_entry")
def statement(request: HttpRequest, pk: int) -> HttpResponseBase:
    member = get_object_or_404(Member.objects.with_valid_points(), pk=pk)
    entries = member.entries.annotate(balance=Window(Sum("points"), order_by="pk"))
    columns = list(StatementTable.base_columns)
    if "format" in request.GET:
        headings = ["date", "type", "transaction", "block", "expires", "points", "balance"]
        rows = entries.order_by("pk").values_list(*columns).iterator(5000)
        return download(request, f"statement-{pk}", Export(headings, rows))
    table = StatementTable(entries.order_by("-pk").values(*columns))
    tables.RequestConfig(request, paginate={"per_page": 50}).configure(table)
    return render(
        request,
        "loyalty/statement.html",
        f"Statement of {member}",
        member=member,
        table=table,
        is_enrolled=Member.objects.enrolled().filter(pk=pk).exists(),
        lapsed=member.balance - member.valid_points,
        lots=store.wallets([pk])[pk].valid(timezone.localdate()).items(),
        pending=member.transactions.filter(status=Transaction.State.PENDING).count(),
        rejected=member.transactions.filter(status=Transaction.State.REJECTED).count(),
    )


@page("loyalty.add_transaction")
def new_transaction(request: HttpRequest) -> HttpResponse:
    # The id is filled in, and kept after Back, so that a form sent twice pays once.
    initial = {"id": uuid4().hex[:12], "member": request.GET.get("member")}
    form = style(TransactionForm(request.POST or None, initial=initial))
    if form.is_valid():
        try:
            stored, created = realtime.submit(form.cleaned_data)
        except Refusal as refusal:
            form.add_error(refusal.field or None, str(refusal))
        else:
            if not created:
                messages.info(request, f"{quote(stored)} was received before, and counts once.")
            _tell(request, stored)
            return redirect(stored.member)
    return render(request, "loyalty/new_transaction.html", "New transaction", form=form)


@page("loyalty.retry_transaction")
@require_POST
def retry_transaction(request: HttpRequest, pk: int) -> HttpResponse:
    _tell(request, realtime.retry(get_object_or_404(Transaction, pk=pk)))
    return redirect("rejected_transactions")


@page("loyalty.view_transaction")
def rejected(request: HttpRequest) -> HttpResponse:
    return redirect(reverse("admin:loyalty_transaction_changelist") + "?status__exact=rejected")


@page("engine.start_run")
@require_POST
def start_engine(request: HttpRequest) -> HttpResponse:
    return redirect(distribute_data(Request(Engine.name), user_of(request), posted_key(request)))


@page("loyalty.view_entry", "loyalty.view_pointblock", "loyalty.view_member")
def reconcile(request: HttpRequest) -> HttpResponseBase:
    blocks = sql.fetch(reconciliation.BLOCKS)
    if "format" in request.GET:
        headings = ["block", "points", "used", "of_which_pending", "net_awards"]
        return download(request, "reconciliation", Export(headings, [row[1:] for row in blocks]))
    wrong = sql.fetch(f"{reconciliation.WRONG_BALANCES} LIMIT %s", [MOST_LISTED])
    members, balances, ledger = sql.fetch(reconciliation.TOTALS)[0]
    agreed = [used == awards for _, _, _, used, _, awards in blocks]
    return render(
        request,
        "loyalty/reconciliation.html",
        "Reconciliation",
        blocks=[(*row, VERDICTS[agrees]) for row, agrees in zip(blocks, agreed, strict=True)],
        blocks_verdict=VERDICTS[all(agreed)],
        totals={"Members": members, "Balances": balances, "Ledger": ledger},
        wrong=wrong,
        most_listed=MOST_LISTED,
        members_verdict=VERDICTS[not wrong],
    )


def _tell(request: HttpRequest, stored: Transaction) -> None:
    if stored.status == Transaction.State.REJECTED:
        messages.error(request, f"{quote(stored)} is rejected. {stored.reason}")
    else:
        messages.success(request, f"{quote(stored)} is processed.")
