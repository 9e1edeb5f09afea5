from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.fields.json import KT
from django.http import HttpRequest
from django.urls import reverse

from console.kit.files.export import Export
from console.kit.ui.columns import link, row_button, status
from console.kit.ui.known_by_name import KnownByNameScreen
from console.kit.ui.screens import ReadOnlyScreen
from splitter.engine.models import Job, Run
from splitter.engine.states import RunState
from splitter.history import store, waivers
from splitter.history.kinds import export_orders
from splitter.history.models import Enterprise, IndexException, LiveOrder, Order, SyncCriteria
from splitter.history.rules import months
from splitter.history.runs.sync import Sync


@admin.register(SyncCriteria)
class CriteriaScreen(KnownByNameScreen):
    list_display = ["name", "enterprise_code", "colony", "period", "save_index_name", "last_run"]
    list_filter = ["enterprise_code", "configuration"]
    search_fields = ["name", "enterprise_code", "colony_id", "save_index_name"]
    fieldsets = [
        (
            None,
            {
                "fields": [
                    ("name", "action"),
                    ("enterprise_code", "colony_id"),
                    ("sync_from_year", "sync_to_year"),
                    ("save_index_name", "index_name"),
                    ("batch_size", "records_to_buffer"),
                    ("num_batches_to_buffer", "configuration"),
                ]
            },
        ),
    ]
    change_form_outer_before_template = "history/criteria_preview.html"
    suggestions = {"enterprise_code": Enterprise.codes}
    button_permission = "engine.start_run"
    when_empty = "There are no criteria. Import history orders, then add criteria for their years."

    def get_queryset(self, request: HttpRequest) -> QuerySet[SyncCriteria]:
        runs = Run.objects.filter(component_name=Sync.name).alias(name=KT("frozen__criteria"))
        runs = runs.filter(name=OuterRef("name"))
        return SyncCriteria.objects.annotate(
            last_id=Subquery(runs.values("pk")[:1]), last_state=Subquery(runs.values("state")[:1])
        )

    def referrers(self, criteria: SyncCriteria) -> QuerySet[Job]:
        return Job.objects.filter(component=Sync.name, parameters__criteria=criteria.name)

    @admin.display(description="ColonyId", ordering="colony_id")
    def colony(self, criteria: SyncCriteria) -> str:
        return criteria.colony_id or "All"

    @admin.display(description="Months", ordering="sync_from_year")
    def period(self, criteria: SyncCriteria) -> str:
        return months.span(criteria.scope.first, criteria.scope.last)

    @admin.display(description="Last run", ordering="last_state")
    def last_run(self, criteria: Any) -> str | None:
        if not criteria.last_id:
            return None
        url = reverse("run", args=[criteria.last_id])
        return link(url, RunState(criteria.last_state).badge)

    @admin.display(description="Action")
    def button(self, criteria: SyncCriteria) -> str:
        return row_button("Trigger", reverse("trigger_sync", args=[criteria.pk]))


class EnterpriseFilter(admin.SimpleListFilter):
    """The admin's own would read every order to list the codes."""

    title = parameter_name = "enterprise"

    def lookups(self, request: HttpRequest, screen: Any) -> Any:
        return [(code, code) for code in Enterprise.codes()]

    def queryset(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        field = "enterprise" if rows.model is Order else "order__enterprise"
        return rows.filter(**{field: self.value()}) if self.value() else rows


class StateFilter(admin.SimpleListFilter):
    """The view's own column would look up each order's staging by itself."""

    title = "state"
    parameter_name = "state__exact"

    def lookups(self, request: HttpRequest, screen: Any) -> Any:
        return Order.State.choices

    def queryset(self, request: HttpRequest, orders: QuerySet[Any]) -> QuerySet[Any]:
        match self.value():
            case Order.State.HISTORY:
                return orders.filter(pk__in=LiveOrder.objects.filter(~store.IS_STAGED))
            case Order.State.STAGED:
                return orders.filter(pk__in=LiveOrder.objects.filter(store.IS_STAGED))
            case Order.State.ARCHIVED:
                return orders.exclude(archived_at=None)
            case None:
                return orders
        raise IncorrectLookupParameters


@admin.register(Order)
class OrderScreen(ReadOnlyScreen):
    list_display = ["key", "enterprise", "order_date", "colony", "draft", "status", "index_name"]
    list_filter = [EnterpriseFilter, StateFilter, "draft"]
    sortable_by = ["key", "enterprise", "order_date", "colony", "draft"]
    search_fields = ["key__exact"]
    search_help_text = "The whole id of an order"
    ordering = ["-pk"]
    actions = None
    status = status()
    import_kind = "history-orders"
    when_empty = "There are no orders. Import a file of history orders."

    def page_of(self, order: Order) -> str:
        return order.get_absolute_url()

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> Any:
        """Searches for the whole text. An id may hold spaces, at which the admin would split it."""
        return rows.filter(key=term.strip()) if term.strip() else rows, False

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_orders(rows)


@admin.register(IndexException)
class ExceptionScreen(ReadOnlyScreen):
    list_display = ["order_key", "enterprise", "status", "reason", "index_name", "failed_at"]
    list_filter = [EnterpriseFilter, "waived", "index_name"]
    list_select_related = ["order"]
    search_fields = ["order__key", "reason"]
    actions = ["waive", "reopen"]
    button_permission = "history.waive_exception"
    when_empty = "The index has refused no order. Those that it does refuse appear here."

    def get_queryset(self, request: HttpRequest) -> QuerySet[IndexException]:
        return IndexException.objects.defer("order__document")

    def page_of(self, exception: IndexException) -> str:
        return reverse("order", args=[exception.order_id])

    def has_waive_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(self.button_permission)

    @admin.action(description="Waive selected", permissions=["waive"])
    def waive(self, request: HttpRequest, rows: QuerySet[IndexException]) -> None:
        self.message_user(request, waivers.set_waived(rows, True))

    @admin.action(description="Reopen selected", permissions=["waive"])
    def reopen(self, request: HttpRequest, rows: QuerySet[IndexException]) -> None:
        self.message_user(request, waivers.set_waived(rows, False))

    @admin.display(description="Order", ordering="order__key")
    def order_key(self, exception: IndexException) -> str:
        return exception.order.key

    @admin.display(ordering="order__enterprise")
    def enterprise(self, exception: IndexException) -> str:
        return exception.order.enterprise

    @admin.display(description="State", ordering="waived")
    def status(self, exception: IndexException) -> str:
        return exception.badge

    @admin.display(description="Action")
    def button(self, exception: IndexException) -> str:
        action = "reopen" if exception.waived else "waive"
        url = reverse("waive_exception", args=[exception.pk])
        return row_button(action.capitalize(), url, action)
