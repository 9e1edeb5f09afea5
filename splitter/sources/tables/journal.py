"""Lets a chunk change an archive on a second source, although the two cannot commit together.

The archive commits first, with a journal of what it added or removed. The source commits next, with
the chunk's receipt. So an entry without a receipt is of work that never happened, and is reverted:
by whoever does that chunk next, and whenever the run comes to rest.
"""

from collections.abc import Sequence
from uuid import UUID

from splitter.engine.keys import Keys
from splitter.sources.connections import Connection
from splitter.sources.receipts import chunk_receipts, marker
from splitter.sources.receipts.own_tables import JOURNAL, lacks
from splitter.sources.schema import catalog
from splitter.sources.session import Session
from splitter.sources.sql.key_type import EXACT_TEXTS, packed
from splitter.sources.tables.copies import Copies
from splitter.sources.tables.frozen import TableSettings
from splitter.sources.tables.query import Query

# A digest must be the same whichever server's session works it out.
SAME_TEXTS = f"{EXACT_TEXTS}; SET LOCAL TimeZone = UTC; SET LOCAL bytea_output = hex"
# The last first, which is the order that the archive's own foreign keys allow.
ENTRIES = f"""
    SELECT position, round, entry FROM {JOURNAL} WHERE run = %s {{}} ORDER BY written_at DESC
"""
TAKE = f"""
    DELETE FROM {JOURNAL} WHERE (run, position, round, entry) = (%s, %s, %s, %s)
    RETURNING table_name, columns, lookup, was_added, rows
"""


class Journal:
    """One chunk's part of it. It is written in the transaction that changes the archive."""

    def __init__(self, archive: Session, keys: Keys) -> None:
        self.connection, self.run, self.keys = archive.connection, archive.run.uuid, keys

    def begin(self) -> None:
        """Reverts what earlier tries at these keys have left.

        The caller has entered the chunk's receipt on the source, and so knows that they had none.
        """
        keys = self.keys
        self.connection.execute(SAME_TEXTS)
        # An earlier try may have lost the source, and yet be about to commit here.
        name = f"{self.run} {keys.position} {keys.round}"
        self.connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])
        left = self.connection.execute(
            ENTRIES.format("AND round = %s AND position >= %s AND position < %s"),
            [self.run, keys.round, keys.position, keys.position + keys.size],
        )
        _revert(self.connection, self.run, left.fetchall())

    def add(self, copies: Copies, rows: str) -> None:
        """Copies an array of packed rows into the archive. The entry has their fingerprints."""
        query = Query()
        inserting = copies.insert(copies.unpacked(f"{query.bind(rows)}::text[]"))
        added = query.add("added", f"{inserting} RETURNING {packed(copies.fingerprint())} AS row")
        self._write(query, copies, was_added=True, rows=f"ARRAY(SELECT row FROM {added})")

    def note_removed(self, copies: Copies, rows: Sequence[str]) -> None:
        query = Query()
        self._write(query, copies, was_added=False, rows=query.bind_texts(rows))

    def _write(self, query: Query, copies: Copies, was_added: bool, rows: str) -> None:
        about = [self.run, self.keys.round, self.keys.position, copies.table.sql, was_added]
        names = (query.bind_texts(each) for each in (copies.columns, copies.lookup))
        query.execute(
            self.connection,
            f"""INSERT INTO {JOURNAL}
                    (run, round, position, table_name, was_added, columns, lookup, rows)
                VALUES ({", ".join([*map(query.bind, about), *names, rows])})""",
        )


def settle(source: Session, archive: Session) -> None:
    """Reverts the entries that have no receipt, of the run whose session `archive` is."""
    run = archive.run
    archive.end_all()
    with source.transaction(source.settings.statement_timeout):
        # While it is locked no chunk is between its two commits. Without it, nothing is known.
        if not marker.lock(source, run):
            return
        entries = _entries(archive)
        receipts = chunk_receipts.names(source.connection, run)
    # An entry that had no receipt then never gets one, whatever has happened since.
    for entry in entries:
        if entry[:2] not in receipts:
            with archive.transaction(archive.settings.statement_timeout):
                archive.connection.execute(SAME_TEXTS)
                _revert(archive.connection, run.uuid, [entry])


def loss(source: Session, archive: Session, counter: str) -> str:
    """Says if the archive has lost commits, as in a failover, of the run whose session it is."""
    run = archive.run
    # The receipts first: each committed after its entries, so none of those can seem lost.
    with source.transaction(source.settings.statement_timeout):
        counts = chunk_receipts.counts(source.connection, run, counter)
    written = {entry[:2] for entry in _entries(archive)}
    if not (lost := sum(count for name, count in counts.items() if name not in written)):
        return ""
    advice = f"Compare its archive with {source.source}."
    if TableSettings.of(run).undo_days:
        advice = f"An undo of run {run.pk} brings them back to {source.source}."
    return (
        f"The source {archive.source} has lost what it had committed for {lost:,} rows. Has it "
        f"failed over to an older copy? {advice}"
    )


def has_lost(connection: Connection, run: UUID, chunk: chunk_receipts.Name) -> bool:
    """Says whether the archive lacks the commit of a chunk that has moved rows to it."""
    entries = ENTRIES.format("AND (position, round) = (%s, %s)")
    return not connection.execute(entries, [run, *chunk]).rowcount


def remove(archive: Session) -> None:
    with archive.transaction(archive.settings.select_timeout):
        if not lacks(archive.connection, JOURNAL):
            archive.connection.execute(f"DELETE FROM {JOURNAL} WHERE run = %s", [archive.run.uuid])


def _entries(archive: Session) -> list[tuple[int, int, UUID]]:
    with archive.transaction():
        if lacks(archive.connection, JOURNAL):
            return []
        return archive.connection.execute(ENTRIES.format(""), [archive.run.uuid]).fetchall()


def _revert(connection: Connection, run: UUID, entries: Sequence[tuple[int, int, UUID]]) -> None:
    for entry in entries:
        # Whoever deletes an entry reverts it, so that it is reverted once.
        if not (found := connection.execute(TAKE, [run, *entry]).fetchone()):
            continue
        table, columns, lookup, was_added, rows = found
        copies = Copies(catalog.named(connection, table), columns, lookup)
        if was_added:
            copies.take_out_by_fingerprints(connection, rows)
        else:
            copies.put_in(connection, rows)
