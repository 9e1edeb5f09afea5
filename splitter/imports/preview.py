"""The first rows of an upload, as the import would read them."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django import forms
from django.contrib.auth.models import User

from console.kit.files.table import BadRow
from console.kit.forms import style
from console.kit.refusal import Refusal
from splitter.imports import columns as matching
from splitter.imports.conversion import settle
from splitter.imports.forms import MappingForm, ReadingForm
from splitter.imports.importing import foresee
from splitter.imports.kind import Kind
from splitter.imports.options import Options

SHOWN = 8
FORESEEN = 50_000  # The preview is drawn again at each change of a choice.


@dataclass
class Preview:
    reading: ReadingForm
    own: forms.Form
    mapping: MappingForm | None = None
    options: Options | None = None
    headings: list[dict[str, Any]] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    bad: list[BadRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str = ""


def preview(kind: Kind, data: bytes, posted: dict[str, str], user: User | None = None) -> Preview:
    """`options` is set once the choices are complete enough to try the whole file."""
    result = Preview(style(ReadingForm(posted)), style(kind.form(posted)))
    try:
        _fill(result, kind, data, posted, user)
    except Refusal as refusal:
        result.problem = str(refusal)
    return result


def _fill(
    result: Preview, kind: Kind, data: bytes, posted: dict[str, str], user: User | None
) -> None:
    typed = {name[4:]: value for name, value in posted.items() if name[:4] == "map-" and value}
    table = matching.open_table(data, kind, result.reading.options(map=typed))
    result.mapping = mapping = style(MappingForm(kind, table.headings, posted))
    batches = list(islice(table.batches(), 1))
    result.headings = [{"name": heading} for heading in table.headings]
    for batch in batches:
        result.rows = list(islice(zip(batch.lines, *batch.columns, strict=True), SHOWN))
    own = {each.name: each.data for each in result.own if each.data}
    options = result.reading.options(**mapping.choices(), own=own)
    kind = kind.for_import(options, user)
    columns, _ = matching.match(kind, table.headings, options)
    valid = options if result.reading.is_valid() and result.own.is_valid() else None
    # What the first rows leave ambiguous, later rows may settle.
    result.options = valid if table.source.share_read < 1 else None
    converters = settle(table, kind, columns, batches, options)
    result.options = valid
    result.headings = [
        {
            "name": column.field.name if column.field else column.heading,
            "type": column.type or "empty",
            "choice": not column.field
            and f"type-{column.heading}" in mapping.fields
            and mapping[f"type-{column.heading}"],
        }
        for column in columns
    ]
    for batch in batches:
        cells = [each.convert(batch) for each in converters]
        result.rows = list(islice(zip(batch.lines, *cells, strict=True), SHOWN))
        result.bad = sorted(batch.bad)[:SHOWN]
    if kind.preview and result.options:
        result.notes, bad = foresee(kind, data, options, FORESEEN)
        result.bad = bad[:SHOWN]
