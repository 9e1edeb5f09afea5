"""The first rows of an upload, as the import would read them."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django import forms
from django.contrib.auth.models import User

from console.kit.files.table import BadRow, Batch, Table
from console.kit.forms import style
from console.kit.refusal import Refusal
from splitter.imports.forms import MappingForm, ReadingForm
from splitter.imports.kind_registry import Kind
from splitter.imports.options import Options
from splitter.imports.reading import columns as matching
from splitter.imports.reading.conversion import settle
from splitter.imports.reading.pipeline import preview_effects

SHOWN = 8
FORESEEN = 50_000  # The preview is drawn again at each change of a choice.


@dataclass
class Preview:
    reading: ReadingForm
    own: forms.Form
    mapping: MappingForm | None = None
    options: Options | None = None
    """Set once the choices are complete enough to try the whole file."""
    headings: list[dict[str, Any]] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    bad: list[BadRow] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What the reading leaves out."""
    notes: list[str] = field(default_factory=list)
    """What the kind says that the import would bring about."""
    problem: str = ""


def preview(kind: Kind, data: bytes, posted: dict[str, str], user: User | None = None) -> Preview:
    result = Preview(style(ReadingForm(posted)), style(kind.form(posted)))
    try:
        table, batches, options = _offer_choices(result, kind, data, posted)
        _read(result, kind.for_import(options, user), table, batches, options)
        if kind.preview and result.options:
            result.notes, bad = preview_effects(kind, data, options, FORESEEN)
            result.bad = bad[:SHOWN]
    except Refusal as refusal:
        result.problem = str(refusal)
    return result


def _offer_choices(
    result: Preview, kind: Kind, data: bytes, posted: dict[str, str]
) -> tuple[Table, list[Batch], Options]:
    def given(prefix: str) -> dict[str, str]:
        filled = (name for name in posted if name.startswith(prefix) and posted[name])
        return {name.removeprefix(prefix): posted[name] for name in filled}

    own = {each.name: each.data for each in result.own if each.data}
    so_far = result.reading.options(map=given("map-"), set=given("set-"), own=own)
    with suppress(Refusal):  # It is shown later, once there is a form in which to correct it.
        kind = kind.for_import(so_far)  # The choices may narrow its fields.
    table = matching.open_table(data, kind, so_far)
    result.mapping = mapping = style(MappingForm(kind, table.headings, posted))
    result.headings = [{"name": heading} for heading in table.headings]
    result.remarks = list(table.notes)
    batches = list(islice(table.batches(), 1))
    for batch in batches:
        result.rows = list(islice(zip(batch.lines, *batch.columns, strict=True), SHOWN))
    return table, batches, result.reading.options(**mapping.choices(), own=own)


def _read(
    result: Preview, kind: Kind, table: Table, batches: list[Batch], options: Options
) -> None:
    """Replaces the rows as the file spells them with the rows as they would be saved."""
    assert result.mapping
    columns, left_out = matching.match(kind, table.headings, options)
    result.remarks += matching.left_out_note(left_out)
    valid = options if result.reading.is_valid() and result.own.is_valid() else None
    # What the first rows leave ambiguous, later rows may settle.
    result.options = valid if table.source.share_read < 1 else None
    converters = settle(table, kind, columns, batches, options)
    result.options = valid
    result.headings = [
        {
            "name": column.field.name if column.field else column.heading,
            "type": column.type or "empty",
            "choice": not column.field and result.mapping.type_of(column.heading),
        }
        for column in columns
    ]
    for batch in batches:
        cells = [each.convert(batch) for each in converters]
        result.rows = list(islice(zip(batch.lines, *cells, strict=True), SHOWN))
        result.bad = sorted(batch.bad)[:SHOWN]
