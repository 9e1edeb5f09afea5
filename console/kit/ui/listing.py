"""A page of a list, without counting or fetching millions of rows."""

from typing import Any

from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.views import ChangeList

from console.kit.lookups import Among

FEW, MOST_COUNTED = 1000, 10_000
COUNT_ALL = "_count"


class MoreThan(int):
    def __str__(self) -> str:
        return f"{self - 1:,}+"


def count_or_more(rows: QuerySet[Any]) -> int | str:
    """Counts no further than a list does, and gives the count as a page shows it."""
    count = rows.order_by()[: MOST_COUNTED + 1].count()
    return str(MoreThan(count)) if count > MOST_COUNTED else count


class Listing(ChangeList):
    def get_filters_params(self, params: Any = None) -> dict[str, Any]:
        filters = super().get_filters_params(params)
        return {name: value for name, value in filters.items() if name != COUNT_ALL}

    def get_ordering_field(self, field_name: str) -> Any:
        """Ignores an order that the list does not offer.

        The admin only hides the heading's link, and would still sort by an address's order.
        """
        if self.sortable_by is None or field_name in self.sortable_by:
            return super().get_ordering_field(field_name)
        return None

    def get_results(self, request: HttpRequest) -> None:
        size = self.list_per_page
        end = self.page_num * size
        if not 0 < end < 2**62:
            raise IncorrectLookupParameters
        # Unordered, a search reads the table once, and stops when it has found enough.
        most = max(MOST_COUNTED, end)
        found = list(self.queryset.order_by().values_list("pk", flat=True)[: most + 1])
        if end - size >= max(len(found), 1):
            raise IncorrectLookupParameters
        # A filter may take long even for a few rows, so rows that have passed it are spared it.
        unfiltered = self.root_queryset.order_by(*self.queryset.query.order_by)
        # In order, a filter that few rows pass would have the whole table read again.
        few = most if self.queryset.query.has_filters() else FEW
        rows = unfiltered.filter(Among(found)) if len(found) <= few else self.queryset
        # Sorting keys alone takes half the time of sorting whole rows.
        keys = list(rows.values_list("pk", flat=True)[end - size : end])
        self.result_list = unfiltered.filter(pk__in=keys)
        if not unfiltered.query.select_related:
            self.result_list = self.apply_select_related(self.result_list)

        self.result_count = len(found)
        if len(found) > most:
            asked = COUNT_ALL in request.GET
            self.result_count = self.queryset.count() if asked else MoreThan(len(found))
        self.is_counted = not isinstance(self.result_count, MoreThan)
        self.has_next = len(found) > end

        # What the admin's templates expect besides.
        self.paginator = self.model_admin.get_paginator(request, range(self.result_count), size)
        self.full_result_count = self.result_count
        self.multi_page = self.result_count > size
        self.can_show_all = self.show_full_result_count = False
        self.show_admin_actions = True
