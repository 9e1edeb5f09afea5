"""What the console remembers of a link's table: a hash for each key, and its cells."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from django.db import connection

from console.kit import sql
from console.kit.refusal import Refusal
from console.kit.sql import literal
from splitter.engine.keys import Keys
from splitter.links import models
from splitter.links.models import Link, Standing
from splitter.links.rules.cells import BETWEEN_ROWS, Cell, Seen, Sent, State
from splitter.links.sync import continuity
from splitter.links.tables.keys import any_of, keys_of
from splitter.links.tables.linked_table import MODULUS, LinkedTable

CELL_COLUMNS = "key, bucket, theirs, hash, agreed, ours, state, reason, is_initial, is_written"
CELL_TYPES = ["text", "int4", "text", "int8", "text", "text", "text", "text", "bool", "bool"]
READ_AGAIN = "hash = hash + 1"
"""Makes a key differ from its rows, whatever they hold."""
STATES = {state.value: state for state in State}


class Outdated(Refusal):
    """The link is no longer what its last sync took it for."""


class Known(NamedTuple):
    bucket: int
    generation: int | None
    """None if it was never taken in."""
    problem: str
    missed_by: int | None
    is_withdrawn: bool
    is_in_doubt: bool


class Mirror:
    """It lasts for one transaction, in which the link keeps its definition."""

    def __init__(
        self, link_id: int, table: LinkedTable, generation: int, history: str = ""
    ) -> None:
        self.link_id, self.table, self.generation = link_id, table, generation
        self.of_link = f"link_id = {link_id}"
        self._history = history
        self._leftovers: list[Any] = []

    @classmethod
    def of(cls, link_id: int, table: LinkedTable, adapts: bool = False) -> "Mirror":
        """If it `adapts`, it forgets what the link's present definition makes meaningless."""
        link = current(link_id, table.definition)
        standing = link.standing
        stored = (standing.origin, standing.key_fields, standing.written)
        if stored != (table.origin, table.key_fields, table.written_columns):
            if not adapts:
                raise Outdated(f"The link {link} has changed since its last sync. Sync it again.")
            standing = _adapt(link, table)
        return cls(link_id, table, standing.generation, standing.history)

    @cached_property
    def history(self) -> str:
        """It matters only where the application's change would replace a value of ours."""
        adopted = self.table.linkage.adopted
        takes = any(each.is_mapped or each.field in adopted for each in self.table.written)
        return continuity.history(self.table) if takes else ""

    @property
    def has_lost_track(self) -> bool:
        """Whether a database may have gone back in time since the table was last compared."""
        return bool(self.history and self._history) and self.history != self._history

    def remember_history(self) -> None:
        if self.history != self._history:
            Standing.objects.filter(pk=self.link_id).update(history=self.history)
            self._history = self.history

    def take_up_edits(self) -> None:
        """Has the keys read again whose stored rows an upload or a user has written."""
        if not models.Edit.objects.filter(link=self.link_id).exists():
            return
        edited = self.table.stored.query(only="id IN (TABLE edits)")
        sql.execute(
            f"""WITH edits AS (DELETE FROM links_edit WHERE {self.of_link} RETURNING stored_id),
                held AS (SELECT key FROM links_row WHERE {self.of_link} AND hash IS NOT NULL
                         AND key IN (SELECT key FROM ({edited}) AS edited) ORDER BY key FOR UPDATE)
                UPDATE links_row SET {READ_AGAIN} WHERE {self.of_link} AND key IN (TABLE held)"""
        )

    def parts(self, condition: str = "true") -> str:
        """Writes SQL for the `key`, `bucket` and `hash` of all parts of the keys' hashes."""
        rows = f"SELECT key, bucket, hash FROM {{}} WHERE {self.of_link} AND hash IS NOT NULL AND "
        tables = ["links_row", "links_cell"] if self.table.written else ["links_row"]
        return " UNION ALL ".join(rows.format(table) + condition for table in tables)

    def hashes(self, keys: Keys) -> dict[str, int]:
        parts = self.parts(f"key = {any_of(keys)}")
        return dict(
            sql.fetch(f"SELECT key, (sum(hash) % {MODULUS})::bigint FROM ({parts}) AS p GROUP BY 1")
        )

    def lock(self, keys: Keys) -> dict[str, Known]:
        """Locks the keys that are known. That comes before their rows are read on the source."""
        columns = "key, bucket, generation, problem, missed_by, is_withdrawn, is_in_doubt"
        own = f"SELECT {columns} FROM links_row WHERE {self.of_link} AND key = wanted FOR UPDATE"
        found = _by_index(_for_each(keys, own))
        return {row[0]: Known._make(row[1:]) for row in found}

    def cells(self, field: str, keys: Keys) -> dict[str, Cell]:
        found = _by_index(self._of(field, keys, CELL_COLUMNS))
        return {
            key: Cell(Seen(theirs, hash), agreed, ours, STATES[state], *rest)
            for key, _, theirs, hash, agreed, ours, state, *rest in found
        }

    def save_cells(
        self,
        field: str,
        before: Mapping[str, Cell],
        after: Mapping[str, Cell],
        buckets: Mapping[str, int],
    ) -> None:
        changed = {key: cell for key, cell in after.items() if cell != before.get(key)}
        if replaced := [key for key in changed if key in before]:
            self._delete_cells(field, keys_of(replaced))
        if not changed:
            return
        statement = f"COPY links_cell (link_id, field, {CELL_COLUMNS}) FROM STDIN (FORMAT binary)"
        with connection.cursor() as cursor, cursor.copy(statement) as stream:
            stream.set_types(["int8", "text", *CELL_TYPES])
            for key, (theirs, *rest) in changed.items():
                stream.write_row((self.link_id, field, key, buckets[key], *theirs, *rest))

    def forget_cells(self, keys: Keys) -> None:
        for each in self.table.written:
            self._delete_cells(each.field, keys)

    def sent(self, field: str, keys: Iterable[str]) -> dict[str, Sent]:
        """Finds the writes to these locked keys that their chunks did not live to record."""
        found: dict[str, Sent] = {}
        wanted = list(keys)
        for each in models.Sent.objects.filter(link=self.link_id, field=field).order_by(
            "transaction"
        ):
            if own := {key: each.writes[key] for key in wanted if key in each.writes}:
                self._leftovers.append((each.pk, list(own)))
                for key, (ours, *theirs) in own.items():
                    found[key] = Sent(ours, Seen(*theirs), each.transaction)
        return found

    def forget_sent(self) -> None:
        """Forgets what `sent` has found, once the rows have been locked on the source."""
        for pk, keys in sorted(self._leftovers):
            sql.execute(
                "UPDATE links_sent SET writes = writes - %s::text[] WHERE id = %s", [keys, pk]
            )
            models.Sent.objects.filter(pk=pk, writes={}).delete()

    def _delete_cells(self, field: str, keys: Keys) -> None:
        places = self._of(field, keys, "ctid")
        _by_index(f"DELETE FROM links_cell WHERE ctid = ANY(ARRAY({places})) RETURNING 1")

    def _of(self, field: str, keys: Keys, columns: str) -> str:
        cell = f"{self.of_link} AND field = {literal(field)} AND key = wanted"
        return _for_each(keys, f"SELECT {columns} FROM links_cell WHERE {cell}")


def current(link_id: int, definition: object) -> Link:
    """Keeps the link from being edited or deleted, and refuses if it has been."""
    Link(pk=link_id).lock(shared=True)
    link = Link.objects.select_related("standing").filter(pk=link_id).first()
    if not link:
        raise Refusal("The link has been deleted.")
    if link.definition != definition:
        raise Outdated(f"The link {link} was edited meanwhile. Sync it again.")
    return link


def as_json(sent: Mapping[str, Sent]) -> str:
    return json.dumps({key: [ours, *theirs] for key, (ours, theirs, _) in sent.items()})


def gather(lines: Iterable[tuple[Any, ...]]) -> dict[str, Seen]:
    """Takes each line's key, value and hash. A key whose lines disagree has all their values."""
    seen: dict[str, Seen] = {}
    several: dict[str, set[str]] = {}
    for key, text, hash in lines:
        if earlier := seen.get(key):
            values = several.setdefault(key, set(filter(None, [earlier.text])))
            values.update(filter(None, [text]))
            text, hash = BETWEEN_ROWS.join(sorted(values)) or None, (earlier.hash + hash) % MODULUS
        seen[key] = Seen(text, hash)
    return seen


def _for_each(keys: Keys, query: str) -> str:
    """Writes SQL that runs the query for each key, as `wanted`, in the order of locking.

    A link that is new to the statistics seems to have one row. Given all the keys at once, the
    planner would compare each of the link's rows with each key.
    """
    return f"""SELECT found.* FROM (
                   SELECT wanted FROM unnest({literal(keys.literal)}::text[]) AS wanted
                   ORDER BY wanted COLLATE "C" OFFSET 0) AS keys,
               LATERAL ({query} OFFSET 0) AS found"""


def _by_index(query: str) -> list[tuple[Any, ...]]:
    """The planner may still take a table for empty that this very sync is filling."""
    sql.execute("SET LOCAL enable_seqscan = off")
    found = sql.fetch(query)
    sql.execute("SET LOCAL enable_seqscan TO DEFAULT")
    return found


def _adapt(link: Link, table: LinkedTable) -> Standing:
    link.lock()
    standing = Standing.objects.select_for_update().get(pk=link.pk)
    if standing.key_fields != table.key_fields:
        link.forget()
    else:
        is_same_table = standing.origin == table.origin
        kept = [
            name
            for name, to in standing.written.items()
            if is_same_table and table.written_columns.get(name) == to
        ]
        for model in (models.Cell, models.Sent):
            sql.execute(
                f"DELETE FROM {model._meta.db_table} WHERE link_id = %s AND field <> ALL(%s)",
                [link.pk, kept],
            )
        standing.generation += 1
        # The keys of a former table stay linked until they are read, and are then not removed.
        afresh = "" if is_same_table else ", generation = NULL, problem = ''"
        sql.execute(f"UPDATE links_row SET {READ_AGAIN}{afresh} WHERE link_id = {link.pk}")
    standing.origin, standing.key_fields = table.origin, table.key_fields
    standing.written = table.written_columns
    standing.save()
    return standing
