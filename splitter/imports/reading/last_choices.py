"""Remembers how files with the same headings were last imported, for the upload page to offer."""

import hashlib

from console.kit.files.table import Table
from console.kit.files.text import fold
from console.kit.refusal import Refusal
from splitter.imports.kind_registry import Kind
from splitter.imports.models import LastChoices
from splitter.imports.options import Options
from splitter.imports.reading.columns import open_table

# A type stays with its attribute. The others drop data, so they are chosen for each file anew.
ONE_OFF = ["type", "skip_bad_rows", "replace"]
# The options without which a file's headings may not be found.
LAYOUT = ["sheet", "header_line", "encoding"]
LAYOUTS_TRIED = 3
LINES_NEEDED = 200


def remember(kind: Kind, headings: list[str], options: Options) -> None:
    if options.no_header:
        return  # Any other file of as many columns would pass for this one.
    kept = {name: value for name, value in options.dump().items() if name not in ONE_OFF}
    LastChoices.objects.bulk_create(
        [LastChoices(kind=kind.name, headings=digest(headings), options=kept)],
        update_conflicts=True,
        unique_fields=["kind", "headings"],
        update_fields=["options", "used_at"],
    )


def find(kind: Kind, data: bytes) -> LastChoices | None:
    """Finds the choices last used for a file's headings, if there were any."""
    stored = LastChoices.objects.filter(kind=kind.name).order_by("-used_at")
    plain = _open(kind, data, Options())
    found = stored.filter(headings=digest(plain.headings)).first() if plain else None
    if not found:
        for each in stored.filter(options__has_any_keys=LAYOUT)[:LAYOUTS_TRIED]:
            table = _open(kind, data, Options(**each.options))
            if table and digest(table.headings) == each.headings:
                found = each
                break
    if found and plain and plain.source.is_unicode:
        found.options.pop("encoding", None)  # It would garble a file that is now saved as UTF-8.
    return found if found and found.options else None


def _open(kind: Kind, data: bytes, options: Options) -> Table | None:
    try:
        return open_table(data, kind, options, LINES_NEEDED)
    except Refusal:
        return None


def digest(headings: list[str]) -> str:
    return hashlib.sha256("\n".join(sorted(map(fold, headings))).encode()).hexdigest()
