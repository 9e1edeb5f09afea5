"""What the first sync of a link would do. It takes some rows in, and rolls that back."""

from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import psycopg
from django.db import OperationalError, transaction

from console.kit import sql
from splitter.imports.reading.preview import BUSY
from splitter.links.models import Link
from splitter.links.sync import outcome, writing_back
from splitter.links.sync.mirror import Mirror
from splitter.links.sync.taking_in import take_in
from splitter.links.tables.keys import keys_of
from splitter.links.tables.linked_table import LinkedTable
from splitter.links.tables.own_table import OwnTable
from splitter.sources import looking
from splitter.sources.connections import Connection
from splitter.sources.sql.plans import estimated_rows

TRIED = 1000
SHOWN = 8
# No link has this id, so the preview finds nothing that was read before.
NO_LINK = 0


@dataclass
class Preview:
    rows: int = 0
    is_exact: bool = True
    tried: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    problems: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def preview(link: Link) -> Preview:
    with looking.from_a_page(link.source) as connection:
        try:
            with transaction.atomic():
                # Shorter than the wait for a deadlock, so that a preview is the one that gives way.
                sql.execute("SET LOCAL lock_timeout = '700ms'")
                found = (_of_a_copy if link.is_out else _of_a_sync)(link, connection)
                transaction.set_rollback(True)
        except OperationalError:
            return Preview(notes=[BUSY])
    return found


def _of_a_copy(link: Link, connection: Connection) -> Preview:
    with looking.harmlessly(connection, looking.PAGE_SECONDS):
        table = OwnTable(link.definition, connection)
        if table.relation:
            table.require_ours(outcome.contents(link.pk or NO_LINK))
    verb = "fills" if table.relation else "creates"
    return Preview(notes=[f"It {verb} {link.table}, with: {', '.join(table.export().headings)}."])


def _of_a_sync(link: Link, connection: Connection) -> Preview:
    options = {"record_overdue": True} if link.record_overdue else {}
    reading = partial(looking.harmlessly, connection, looking.PAGE_SECONDS)
    table, found = LinkedTable(link.definition, reading, **options), Preview()
    with table.reading():
        first = connection.execute(f"SELECT {table.key_text} {table.rows()} LIMIT {TRIED}")
        keys, found.tried = keys_of(list({key for (key,) in first})), first.rowcount
        found.rows = estimated_rows(connection, f"SELECT {table.rows()}")
        try:
            ((found.rows,),) = connection.execute(f"SELECT count(*) {table.rows()}")
        except psycopg.errors.QueryCanceled:
            found.is_exact = False
    mirror = Mirror(NO_LINK, table, generation=1)
    intake = take_in(mirror, keys)
    conflicts = outcome.conflicts(NO_LINK)
    found.counts = {
        "Created": intake.created,
        "Updated": intake.updated,
        "Bad rows": len(intake.bad),
    }
    if table.written:
        due = sql.fetch(writing_back.due(mirror, keys=keys))
        disputed = set(conflicts.values_list("key", flat=True))
        found.counts["Written back"] = len({key for (key,) in due} - disputed)
        found.counts["Conflicts"] = conflicts.count()
    found.problems = list(islice(intake.bad.items(), SHOWN))
    found.problems += [(each.key, f"{each.field}: {each.reason}") for each in conflicts[:SHOWN]]
    found.notes = [*intake.notes, table.linkage.when_gone]
    return found
