from collections.abc import Iterable

import django_tables2 as tables

from console.kit.files.export import plain
from console.kit.ui.tables import Table
from splitter.records.models import ObjectType, Record

MOST_ATTRIBUTES = 6


def record_table(object_type: ObjectType, records: Iterable[Record]) -> Table:
    attributes = list(object_type.attributes.all()[:MOST_ATTRIBUTES])
    headings = ["Id", "Name", *(each.name for each in attributes)]
    cells = (
        [each.key, each.name, *(each.attributes.get(a.key, "") for a in attributes)]
        for each in records
    )
    rows = [{f"c{place}": plain(cell) for place, cell in enumerate(row)} for row in cells]
    columns = [(f"c{place}", tables.Column(heading)) for place, heading in enumerate(headings)]
    return Table(rows, extra_columns=columns)
