from datetime import datetime
from typing import Annotated, Any

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema, Status

from console.kit.endpoints import Bearer, Day, IdempotencyKey, scoped
from console.kit.forms import bind
from console.kit.ui.pages import user_of
from splitter.engine.runs.summary import RunSummary, find_run, summarise
from splitter.engine.start import distribute_data
from splitter.history import coverage, search
from splitter.history.index import choice
from splitter.history.index.base import MAX_RESULTS
from splitter.history.models import Enterprise, SyncCriteria
from splitter.history.runs import archive, sync

router = Router(tags=["History"])

VIEW = Bearer("history.view_order")
Limit = Annotated[int, Query(ge=0, le=MAX_RESULTS, description="How many results to list.")]
Offset = Annotated[int, Query(ge=0, le=MAX_RESULTS, description="How many to skip.")]


class OrderOut(Schema):
    id: str
    enterprise: str
    order_date: datetime
    colony: str
    state: str
    index: str
    document: dict[str, str]


class HitsOut(Schema):
    count: int
    results: list[OrderOut]


class MonthOut(Schema):
    month: str
    state: str
    criteria: list[str]
    orders: int
    drafts: int
    indexed: int
    staged: int
    archived: int
    failed: int
    waived: int
    pending: int
    uncovered: int


class PreviewOut(Schema):
    enterprise: str
    before: datetime
    count: int
    obstacle: str


@router.post(
    "sync-criteria/{path:name}/runs", auth=Bearer("engine.start_run"), response={201: RunSummary}
)
def start_history_sync(request: HttpRequest, name: str, key: IdempotencyKey = "") -> Any:
    wanted = sync.request_for(get_object_or_404(SyncCriteria, name=name).name)
    run = distribute_data(wanted, user_of(request), scoped(request, key))
    return Status(201, summarise(find_run(run.pk)))


@router.get("orders", auth=VIEW, response=HitsOut)
def search_orders(
    request: HttpRequest,
    text: str = "",
    id: str = "",
    enterprise: str = "",
    since: Day | None = None,
    until: Day | None = None,
    oldest_first: bool = False,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Any:
    words = {"text": text, "id": id, "enterprise": enterprise, "oldest_first": oldest_first}
    form = bind(search.SearchForm, {**words, "since": since, "until": until})
    return search.summarise(form.search(offset, limit))


@router.get("orders/coverage", auth=VIEW, response=list[MonthOut])
def show_order_coverage(request: HttpRequest, enterprise: str) -> Any:
    Enterprise.require(enterprise)
    rows = coverage.grid(enterprise)
    with choice.reading() as index:
        coverage.add_indexed(rows, index.count_by_month(enterprise))
    return rows


@router.get("orders/archive-preview", auth=VIEW, response=PreviewOut)
def preview_order_archiving(request: HttpRequest, enterprise: str, older_than: int) -> Any:
    """To archive, start a run of the component `archive_orders` with the same parameters."""
    form = bind(archive.ArchiveParameters, {"enterprise": enterprise, "older_than": older_than})
    return archive.preview(**form.cleaned_data)
