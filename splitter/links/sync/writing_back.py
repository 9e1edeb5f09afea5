"""Writes our values to the table, where the application has not written its own meanwhile."""

import json
from collections.abc import Iterator
from typing import Any
from uuid import UUID, uuid4

from console.kit import sql
from console.kit.sql import literal
from splitter.engine.component import Context, Result
from splitter.engine.keys import Keys
from splitter.links import models
from splitter.links.rules import cells, texts
from splitter.links.rules.cells import Cell, Seen, Sent, State, Text
from splitter.links.sync.mirror import Mirror, as_json, gather
from splitter.links.tables.keys import keys_of
from splitter.links.tables.linked_table import LinkedTable
from splitter.links.tables.mapping import Written
from splitter.sources.connections import Connection
from splitter.sources.frozen import SourceStep
from splitter.sources.schema.catalog import quoted
from splitter.sources.sql.key_type import TEXT_TYPES
from splitter.sources.tables.updating import PASSED_OVER
from splitter.sources.work import Work

EMPTY = Cell()
ANNOUNCE = """INSERT INTO links_sent (id, link_id, field, writes, transaction)
              VALUES (%s, %s, %s, %s, %s)"""
# After a failover an id may lie in the future, and asking about that is an error.
COMMITTED = """
    SELECT id FROM unnest(%s::bigint[]) AS id
    WHERE CASE WHEN id::text::xid8 < pg_snapshot_xmax(pg_current_snapshot())
               THEN pg_xact_status(id::text::xid8) = 'committed' END
"""


def due(mirror: Mirror, *further_states: State, keys: Keys | None = None) -> str:
    """Writes SQL for the keys that have a cell to look at. It agrees with `cells.is_due`."""
    fields = [each.field for each in mirror.table.written]
    states = ", ".join(f"'{each}'" for each in (State.DUE, State.IN_DOUBT, *further_states))
    joins, tests = [], []
    for place, field in enumerate(fields):
        cell = f"cell_{place}"
        joins.append(
            f"""LEFT JOIN links_cell {cell} ON {cell}.{mirror.of_link}
                AND {cell}.field = {literal(field)} AND {cell}.key = known.key"""
        )
        tests.append(f"value_{place} IS DISTINCT FROM {cell}.ours OR {cell}.state IN ({states})")
    return f"""
        SELECT known.key FROM links_row known
        JOIN ({mirror.table.stored.query(fields, keys)}) AS stored ON stored.key = known.key
        {" ".join(joins)}
        WHERE known.{mirror.of_link} AND generation = {mirror.generation} AND ({" OR ".join(tests)})
        UNION SELECT jsonb_object_keys(writes) FROM links_sent WHERE {mirror.of_link}"""


def has_open(mirror: Mirror, *further_states: State) -> bool:
    """Says whether anything may be due although the stored rows have not been written."""
    states = (State.DUE, State.IN_DOUBT, *further_states)
    return (
        mirror.table.linkage.changes_with_time
        or models.Cell.objects.filter(link=mirror.link_id, state__in=states).exists()
        or models.Sent.objects.filter(link=mirror.link_id).exists()
    )


def find_due(mirror: Mirror, *further_states: State) -> int:
    """Puts those keys into the temporary table `link_due`, and counts them."""
    sql.execute(
        """SET LOCAL work_mem = '64MB'; SET LOCAL jit = off; SET LOCAL enable_nestloop = off;
           DROP TABLE IF EXISTS pg_temp.link_due"""
    )
    query = due(mirror, *further_states)
    count = sql.execute(f"CREATE TEMPORARY TABLE link_due ON COMMIT DROP AS {query}")
    sql.execute("SET LOCAL enable_nestloop TO DEFAULT")
    return count


def due_keys(size: int) -> Iterator[list[str]]:
    # Shorter ones first, so that numbers are in their order, which is likely the table's.
    for rows in sql.batches("SELECT key FROM link_due ORDER BY length(key), key", size=size):
        yield [key for (key,) in rows]


class FieldToWrite:
    """One field of one chunk. It is made in the chunk's transaction on the source."""

    def __init__(
        self,
        mirror: Mirror,
        written: Written,
        ours: dict[str, Text],
        keys: Keys,
        connection: Connection,
    ) -> None:
        self.table, self.written, self.name = mirror.table, written, written.field
        self.stored = mirror.cells(self.name, keys)
        self.blank = self.table.blank(written)
        self.cells: dict[str, Cell] = {}
        self.sent: dict[str, Sent] = {}
        if earlier := mirror.sent(self.name, keys):
            self._catch_up(earlier, connection)
        self.before = self.stored | self.cells
        self.ours = {
            key: value
            for key, value in ours.items()
            if cells.is_due(self.before.get(key, EMPTY), value)
        }

    def _catch_up(self, earlier: dict[str, Sent], connection: Connection) -> None:
        """Finds out what has become of writes that were never recorded. The lock waits for them."""
        table, written = self.table, self.written
        lines = connection.execute(
            f"""SELECT {table.key_text}, {table.theirs(written)}, {table.hash_of(written)}
                {table.rows(keys_of(list(earlier)))} FOR NO KEY UPDATE"""
        ).fetchall()
        transactions = list({each.transaction for each in earlier.values()})
        committed = {id for (id,) in connection.execute(COMMITTED, [transactions])}
        for key, theirs in gather(lines).items():
            sent, cell = earlier[key], self.stored.get(key, EMPTY)
            self.cells[key] = cells.catch_up(cell, theirs, sent, sent.transaction in committed)

    def value(self, keys: list[str]) -> tuple[str, str]:
        """Writes SQL for whether a row is one of these keys', and for its new value."""
        given = literal(json.dumps({key: self.ours[key] or self.blank for key in keys}))
        text, column = f"({given}::jsonb ->> ({self.table.key_text}))", self.written.column
        if column.type in TEXT_TYPES and column.is_required:
            text = f"coalesce({text}, '')"
        if column.type in ("date", texts.MOMENT, texts.LOCAL_MOMENT):
            zone = literal(self.table.zone)
            moment = sql.moment(text, zone)
            text = moment if column.type == texts.MOMENT else f"({moment}) AT TIME ZONE {zone}"
        # A cast to a text's declared type would cut it to length, where storing it is refused.
        sql_type = column.type if column.type in TEXT_TYPES else column.declared
        return f"{given}::jsonb ? ({self.table.key_text})", f"({text})::{sql_type}"

    def decide(self, key: str, theirs: Seen | None, is_same: bool) -> bool:
        """Says whether to write. A key may be decided again, after its savepoint was undone."""
        cell, ours = self.before.get(key, EMPTY), self.ours[key]
        self.sent.pop(key, None)
        if theirs is None:
            is_listed = cell.state in (State.CONFLICT, State.IN_DOUBT)
            self.cells[key] = cell._replace(
                ours=ours, state=State.CONFLICT if is_listed else State.ABSENT
            )
            return False
        instead = cells.instead_of_writing(cell, theirs, ours, is_same)
        self.cells[key] = instead or cell
        return instead is None

    def wrote(self, key: str, theirs: Seen) -> None:
        self.cells[key] = cells.after_writing(theirs, self.ours[key])
        self.sent[key] = Sent(self.ours[key], theirs)

    def refuse(self, key: str, reason: str) -> None:
        if key in self.ours:
            self.sent.pop(key, None)
            cell = self.before.get(key, EMPTY)
            # A conflict must not become a refusal, which a later sync would try to write.
            if cell.state in (State.CONFLICT, State.IN_DOUBT):
                self.cells[key] = cell._replace(ours=self.ours[key], state=State.CONFLICT)
            else:
                self.cells[key] = cell._replace(
                    ours=self.ours[key], state=State.REFUSED, reason=reason
                )


class WritingBack(Work):
    """The source commits first, and the console's transaction afterwards.

    What is about to be committed is announced in a transaction of its own. If the process dies in
    between, whoever next reads the rows finds that, and knows the write for ours.
    """

    def __init__(self, context: Context[Any], table: LinkedTable) -> None:
        super().__init__(context, SourceStep(source_type="text"))
        self.table, self.needs_exact_texts = table, True
        self.fields: list[FieldToWrite] = []
        """Those that `apply` writes."""

    def write(self, mirror: Mirror, keys: Keys) -> Result:
        known, names = mirror.lock(keys), [each.field for each in self.table.written]
        ours = {
            key: values
            for key, values in self.table.stored.read(names, keys).items()
            if key in known and known[key].generation == mirror.generation
        }
        with self.session.work_transaction():
            self.settle_texts()
            fields = [
                FieldToWrite(
                    mirror,
                    each,
                    {key: row[place] for key, row in ours.items()},
                    keys,
                    self.connection,
                )
                for place, each in enumerate(self.table.written, start=1)
            ]
            failed = self._write_fields(fields, keys)
            announced = [self._announce(mirror, field) for field in fields if field.sent]
        buckets = {key: row.bucket for key, row in known.items()}
        for field in fields:
            mirror.save_cells(field.name, field.stored, field.cells, buckets)
        models.Sent.objects.filter(pk__in=announced).delete()
        mirror.forget_sent()
        written = set().union(*(field.sent for field in fields))
        return Result({"written_back": len(written)}, failed=failed)

    def _write_fields(self, fields: list[FieldToWrite], keys: Keys) -> dict[str, str]:
        """Writes them together, and one by one where that is refused. Gives the refusals."""
        self.fields = fields
        failed = self.isolate(keys).failed
        if failed and len(fields) > 1:
            refused, failed = keys_of(list(failed)), {}
            for field in fields:
                failed |= self._write_fields([field], refused)
        else:
            for key, reason in failed.items():
                fields[0].refuse(key, reason)
        return failed

    def apply(self, keys: Keys) -> Result:
        wanted = {field: [key for key in keys if key in field.ours] for field in self.fields}
        if not (wanted := {field: own for field, own in wanted.items() if own}):
            return Result()
        to_write = {field: own for field, own in self._lock_and_decide(wanted).items() if own}
        if not to_write:
            return Result()
        rows, assignments, returned = _all_of(to_write), [], []
        for field, own in to_write.items():
            (is_one, value), column = field.value(own), quoted(field.written.column.name)
            if len(own) < len(rows):
                value = f"CASE WHEN {is_one} THEN {value} ELSE {column} END"
            assignments.append(f"{column} = {value}")
            returned += [self.table.theirs(field.written), self.table.hash_of(field.written)]
        lines = self.connection.execute(
            f"""UPDATE {self.table.relation.sql} SET {", ".join(assignments)}
                WHERE {self.table.condition(rows)}
                RETURNING {self.table.key_text}, {", ".join(returned)}"""
        ).fetchall()
        for place, (field, own) in enumerate(to_write.items()):
            now = gather((line[0], line[2 * place + 1], line[2 * place + 2]) for line in lines)
            for key in own:
                if key in now:
                    field.wrote(key, now[key])
        written = {line[0] for line in lines}
        return Result(failed={key: PASSED_OVER for key in rows if key not in written})

    def _lock_and_decide(
        self, wanted: dict[FieldToWrite, list[str]]
    ) -> dict[FieldToWrite, list[str]]:
        """Gives, for each field, the keys to which it is to be written."""
        table, selected = self.table, []
        for field, own in wanted.items():
            theirs, column = table.theirs(field.written), field.written.column
            ours = texts.as_text(f"({field.value(own)[1]})", column.type, table.zone, trimmed=True)
            selected += [theirs, table.hash_of(field.written), f"{theirs} IS DISTINCT FROM {ours}"]
        lines = self.connection.execute(
            f"""SELECT {table.key_text}, {", ".join(selected)} {table.rows(_all_of(wanted))}
                FOR NO KEY UPDATE"""
        ).fetchall()
        to_write = {}
        for place, (field, own) in enumerate(wanted.items()):
            seen = gather((line[0], line[3 * place + 1], line[3 * place + 2]) for line in lines)
            differing = {line[0] for line in lines if line[3 * place + 3]}
            to_write[field] = [
                key for key in own if field.decide(key, seen.get(key), key not in differing)
            ]
        return to_write

    def _announce(self, mirror: Mirror, field: FieldToWrite) -> UUID:
        ((transaction,),) = self.connection.execute("SELECT pg_current_xact_id()::text::bigint")
        self.context.commit_aside(
            ANNOUNCE, [id := uuid4(), mirror.link_id, field.name, as_json(field.sent), transaction]
        )
        return id


def _all_of(keys: dict[FieldToWrite, list[str]]) -> Keys:
    return keys_of(list(dict.fromkeys(key for own in keys.values() for key in own)))
