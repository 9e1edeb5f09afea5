from typing import Any

import django_tables2 as tables

from console.kit.ui.tables import NumberColumn, StatusColumn, Table
from splitter.history.models import Heading, Order
from splitter.history.search import excerpt


class CoverageTable(Table):
    month = tables.Column()
    state = StatusColumn()
    criteria = tables.Column()
    orders = NumberColumn()
    drafts = NumberColumn("Drafts left out")
    indexed = NumberColumn(orderable=False)
    staged = NumberColumn()
    archived = NumberColumn()
    failed = NumberColumn()
    waived = NumberColumn()
    pending = NumberColumn()

    class Meta:
        order_by = "month"

    def render_criteria(self, value: list[str]) -> str:
        return ", ".join(value) or "–"


class ResultTable(Table):
    key = tables.Column("Id", linkify=True)
    enterprise = tables.Column()
    order_date = tables.DateTimeColumn(attrs={"td": {"class": "whitespace-nowrap"}})
    status = StatusColumn("State")
    index_name = tables.Column("Index")
    document = tables.Column()

    class Meta:
        empty_text = "No indexed order matches. Coverage shows which months are indexed."

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.headings = Heading.names()

    def render_document(self, record: Order) -> str:
        return excerpt(record.contents(self.headings))
