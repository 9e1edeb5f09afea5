import json
from typing import Annotated, Any, Literal

from django.db import transaction
from django.http import HttpRequest
from ninja import File, Form, Router, Status, UploadedFile

from console.kit.endpoints import Bearer, IdempotencyKey, scoped, takes_filters
from console.kit.files.table import MAX_FILE
from console.kit.files.text import require_size
from console.kit.refusal import Refusal
from console.kit.ui.pages import CONTENT_TYPES, user_of
from splitter.engine.models import Run
from splitter.engine.runs.summary import RunSummary, find_run, summarise
from splitter.engine.start import started_with
from splitter.imports import kind_registry as kinds
from splitter.imports.forms import read_options
from splitter.imports.models import Upload
from splitter.imports.views import download_kind

router = Router(tags=["Files"])

A_FILE: dict[str, Any] = {
    "responses": {200: {"content": {kind.partition(";")[0]: {} for kind in CONTENT_TYPES.values()}}}
}
OptionsJson = Annotated[
    str, Form(description='The options of import_data as JSON: {"map": {"id": "InvoiceNo"}}')
]


@router.post("imports/{kind}", auth=Bearer("imports.add_upload"), response={201: RunSummary})
def start_import(
    request: HttpRequest,
    kind: str,
    file: File[UploadedFile],
    options: OptionsJson = "{}",
    key: IdempotencyKey = "",
) -> Any:
    """The run's counters give the rows created, updated and unchanged."""
    kinds.find(kind, importing=True)
    require_size(file.size or 0, MAX_FILE)
    try:
        chosen = read_options(json.loads(options))
    except (ValueError, RecursionError) as error:
        raise Refusal("The options are not valid JSON.", "options") from error
    with transaction.atomic():
        key = scoped(request, key)
        if not (run := started_with(key, Run)):
            upload = Upload(kind=kind, name=(file.name or "")[:255], user=user_of(request))
            upload.store(file)
            run = upload.start(chosen, user_of(request), key)
    return Status(201, summarise(find_run(run.pk)))


@router.get("exports/{kind}", auth=Bearer("engine.view_run"), openapi_extra=A_FILE)
@takes_filters
def export(
    request: HttpRequest,
    kind: str,
    format: Literal["csv", "json", "xlsx"] = "csv",
    run: int | None = None,
) -> Any:
    return download_kind(request, kind, run)
