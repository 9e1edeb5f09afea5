from typing import Any

from django.contrib import admin
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from console.kit.audit import log_action
from console.kit.files.export import Export
from console.kit.ui.columns import link, number, row_button
from console.kit.ui.pages import user_of
from console.kit.ui.screens import ReadOnlyScreen, confirm_deletion
from console.kit.wording import counted
from loyalty.components import Engine
from loyalty.kinds import export_members, export_transactions
from loyalty.ledger import rejections
from loyalty.models import Entry, Member, Transaction
from splitter.engine.request import Request
from splitter.engine.start import distribute_data


@admin.register(Member)
class MemberScreen(ReadOnlyScreen):
    list_display = ["key", "name", "program", "points"]
    list_filter = ["program"]
    list_select_related = ["program"]
    search_fields = ["key", "name"]
    ordering = ["key"]
    actions = None
    import_kind = "loyalty-members"
    when_empty = "There are no members. Import a file of them, or let an accrual enrol one."
    points = number("valid_points", "Balance")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Member]:
        return Member.objects.enrolled().with_valid_points()

    def page_of(self, member: Member) -> str:
        return member.get_absolute_url()

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_members(rows)


class MemberRowScreen(ReadOnlyScreen):
    list_display_links = None
    ordering = ["-pk"]

    def page_of(self, row: Transaction | Entry) -> str:
        return reverse("member_statement", args=[row.member_id])

    @admin.display(description="Member", ordering="member__key")
    def holder(self, row: Transaction | Entry) -> str:
        return link(self.page_of(row), row.member)


def _members_called(key: str) -> list[int]:
    return list(Member.objects.filter(key=key).values_list("pk", flat=True))


@admin.register(Transaction)
class TransactionScreen(MemberRowScreen):
    list_display = ["key", "state", "holder", "type", "worth", "partner", "date", "reason"]
    list_filter = ["status", "type", "partner", "date"]
    search_fields = ["key"]
    search_help_text = "The whole id of a transaction or a member"
    actions = ["retry", "discard"]
    button_permission = "loyalty.retry_transaction"
    list_before_template = "loyalty/transaction_tools.html"
    add_page = "new_transaction"
    import_kind = "loyalty-transactions"
    when_empty = "There are no transactions. Add one, import a file, or send them to the API."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Transaction]:
        return Transaction.objects.prefetch_related("member", "partner")

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> Any:
        if not (term := term.strip()):
            return rows, False
        return rows.filter(Q(key=term) | Q(member__in=_members_called(term))), False

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        return lookup == "step__run" or super().lookup_allowed(lookup, value, request)

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_transactions(rows.prefetch_related(None))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("loyalty.add_transaction")

    def has_retry_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perms(["loyalty.retry_transaction", "engine.start_run"])

    def has_discard_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("loyalty.delete_transaction")

    @admin.action(description="Retry those that were rejected", permissions=["retry"])
    @transaction.atomic
    def retry(self, request: HttpRequest, rows: QuerySet[Transaction]) -> HttpResponse | None:
        if not (count := rejections.reopen(rows)):
            self.message_user(request, "None of them is rejected.", "warning")
            return None
        log_action(Transaction(pk=0), "Retry", rejected=(count, 0))
        return redirect(distribute_data(Request(Engine.name), user_of(request)))

    @admin.action(description="Discard those that are not processed", permissions=["discard"])
    @transaction.atomic
    def discard(self, request: HttpRequest, rows: QuerySet[Transaction]) -> HttpResponse | None:
        if "confirmed" not in request.POST:
            count = rows.exclude(status=Transaction.State.PROCESSED).count()
            what = counted(count, "pending or rejected transaction")
            return confirm_deletion(request, what)
        count = rejections.discard(rows)
        log_action(Transaction(pk=0), "Discard", transactions=(count, 0))
        self.message_user(request, f"Discarded {count:,}.")
        return None

    @admin.display(description="Status", ordering="status")
    def state(self, row: Transaction) -> str:
        return Transaction.State(row.status).badge

    @admin.display(description="Points", ordering="points")
    def worth(self, row: Transaction) -> str:
        if row.points is not None:
            return f"{row.points:,}"
        if row.amount is None:
            return f"all of {row.reverses}"
        return f"for an amount of {row.amount.normalize():,f}"

    @admin.display(description="Action")
    def button(self, row: Transaction) -> str:
        if row.status != Transaction.State.REJECTED:
            return ""
        return row_button("Retry", reverse("retry_transaction", args=[row.pk]))


@admin.register(Entry)
class LedgerScreen(MemberRowScreen):
    list_display = ["day", "holder", "type", "change", "transaction", "block", "expires"]
    list_filter = ["type", "block", "day"]
    search_fields = ["member__key"]
    search_help_text = "The whole id of a member"
    actions = None
    when_empty = "The ledger is empty. Processed transactions and expired points appear here."
    change = number("points", "Points")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Entry]:
        return Entry.objects.prefetch_related("member", "transaction", "block")

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> Any:
        term = term.strip()
        return rows.filter(member__in=_members_called(term)) if term else rows, False

    def export(self, rows: QuerySet[Any]) -> Export:
        paths = ["day", "member__key", "type", "points", "transaction__key", "block__name"]
        cells = rows.prefetch_related(None).values_list(*paths, "expires").iterator(5000)
        return Export(
            ["date", "member", "type", "points", "transaction", "block", "expires"], cells
        )
