"""Deletes or archives a chunk's rows, with the rows that refer to them.

First the rows that have children are locked, from the top down, so that none gains another child.
Then one statement removes them all. PostgreSQL checks foreign keys and runs AFTER triggers only at
its end, so the order of the tables does not matter, and each row is copied as it was.
"""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from psycopg import errors

from splitter.engine.component import Result
from splitter.engine.db.sessions import CHECK_DEFERRED
from splitter.engine.keys import Keys
from splitter.sources.schema.catalog import columns_sql
from splitter.sources.sql.key_type import KeyType
from splitter.sources.tables import archive, family, kept
from splitter.sources.tables.family import Link
from splitter.sources.tables.query import Query, keys_of
from splitter.sources.tables.table_work import TableWork, keys_from, require_one_row_a_key
from splitter.sources.work import BadRow

ORIGIN = "loadsplitter_origin"
"""A column of removed rows: the run's key that a row goes with."""

# The planner takes an unknown limit for a tenth of the rows. Told the truth, it would read all of a
# child's table for each chunk, because it overrates the cost of as many searches of an index.
FEW = "(TABLE {0} LIMIT (SELECT NULL::bigint)) AS {0}"
DELETED = "SELECT sum(pg_stat_get_xact_tuples_deleted(oid))::int8 FROM unnest(%s::oid[]) AS oid"
DISABLE = "Disable it for the job, and retry."

Held = dict[int, dict[str, str]]
"""For each watched table, its locked rows' keys, each with the run's key."""


@dataclass(frozen=True)
class Removal:
    table: int
    rows: str
    """The WITH query that deletes them."""


class Removing(TableWork):
    def look_at_the_tables(self) -> None:
        """Reads them for each chunk, because a column or a foreign key may have been added."""
        settings = self.settings
        self.family = family.read(self.connection, self.step.table, settings.children)
        self.copies = []
        if settings.action == "archive":
            if self.context.is_rehearsal:
                archive.create_missing(self.archive, self.family.tables, settings.to_schema)
            self.copies = [
                archive.copies_of(
                    self.archive.connection, table, settings.to_schema, [*table.columns]
                )
                for table in self.family.tables
            ]

    def apply(self, keys: Keys) -> Result:
        query, batch = Query(), self.new_batch()
        is_plain = self.is_plain(self.family.tables[0], "DELETE")
        if is_plain and not self.family.links:
            counts, found = self._remove(query, [self._alone(query, keys, batch)], keys, batch)
            return Result(self._counters(counts), unmatched=self.others(keys, found))
        keys, unmatched = self.lock_matching(keys, "FOR UPDATE", is_plain)
        if not keys:
            return Result(self._counters(Counter()), unmatched=unmatched)
        held = self._lock_descendants(keys)
        if self.family.links:
            removals = self._with_children(query, held, batch)
        else:
            removals = [self._alone(query, keys, batch)]
        counts, _ = self._remove(query, removals, keys, batch)
        for place, rows in held.items():
            require_one_row_a_key(counts[place], rows)
            if counts[place] < len(rows):
                table = self.family.tables[place]
                raise BadRow(f"A trigger or a policy has kept a row of {table} from being deleted.")
        return Result(self._counters(counts), unmatched=unmatched)

    def query(self, keys: Keys) -> tuple[str, list[Any]]:
        query = Query()
        return f"DELETE FROM {self.step.table} WHERE {self.matching(query, keys)}", query.values

    def _key(self, place: int) -> tuple[list[str], KeyType]:
        if place == 0:
            return self.step.key, self.key_type
        table = self.family.tables[place]
        return table.key, table.key_type(table.key)

    def _key_text(self, place: int, alias: str) -> str:
        key, key_type = self._key(place)
        return key_type.text_of(columns_sql(key, alias))

    def _among(self, query: Query, place: int, alias: str, texts: list[str]) -> str:
        key, key_type = self._key(place)
        keys = keys_from(texts, key_type)
        one_by_one = self.family.tables[place].is_partitioned
        return query.among(columns_sql(key, alias), key_type, keys, one_by_one) if keys else "false"

    def _alone(self, query: Query, keys: Keys, batch: kept.Batch | None) -> Removal:
        return self._delete(query, 0, f"WHERE {self.to_change(query, keys)}", self.key_text, batch)

    def _lock_descendants(self, keys: Keys) -> Held:
        """Goes on until it finds no new row, because tables may refer to each other in a circle."""
        held: Held = {place: {} for place in self.family.watched}
        held[0] = {key: key for key in keys.texts}
        news = [(0, keys.texts)]
        for parent, parent_keys in news:
            for link in self.family.links:
                if link.parent == parent and link.child in held:
                    found = self._lock_children(link, parent_keys)
                    new = {
                        key: held[parent][of] for key, of in found if key not in held[link.child]
                    }
                    held[link.child] |= new
                    if new:
                        news.append((link.child, list(new)))
        return held

    def _lock_children(self, link: Link, parent_keys: list[str]) -> list[tuple[str, str]]:
        """Gives the key of each child, and that of its parent."""
        query, tables = Query(), self.family.tables
        own, theirs = self._key_text(link.child, "child"), self._key_text(link.parent, "parent")
        among = self._among(query, link.parent, "parent", parent_keys)
        return query.execute(
            self.connection,
            f"""SELECT {own}, {theirs} FROM {tables[link.child].sql} AS child
                JOIN {tables[link.parent].sql} AS parent ON {link.joins("child", "parent")}
                WHERE {among} FOR UPDATE OF child""",
        ).fetchall()

    def _with_children(self, query: Query, held: Held, batch: kept.Batch | None) -> list[Removal]:
        parents = {}
        for place, rows in held.items():
            name = self.family.tables[place].sql
            origin = "NULL"
            if batch:
                origin = (
                    f"{query.bind(json.dumps(rows))}::jsonb ->> ({self._key_text(place, name)})"
                )
            among = self._among(query, place, name, list(rows))
            parents[place] = self._delete(query, place, f"WHERE {among}", origin, batch)
        removals = list(parents.values())
        for link in self.family.links:
            if link.child not in held:
                parent, child = parents[link.parent].rows, self.family.tables[link.child].sql
                using = f"USING {FEW.format(parent)} WHERE {link.joins(child, parent)}"
                removals.append(self._delete(query, link.child, using, f"{parent}.{ORIGIN}", batch))
        return removals

    def _delete(
        self, query: Query, place: int, which: str, origin: str, batch: kept.Batch | None
    ) -> Removal:
        table = self.family.tables[place]
        referenced = (
            name for link in self.family.links if link.parent == place for name in link.referenced
        )
        names = table.columns if batch or self.copies else dict.fromkeys(referenced)
        returning = ", ".join([f"{origin} AS {ORIGIN}", *columns_sql(names, table.sql)])
        return Removal(
            place, query.add("gone", f"DELETE FROM {table.sql} {which} RETURNING {returning}")
        )

    def _save(self, query: Query, part: int, removal: Removal, batch: kept.Batch | None) -> None:
        """Adds to the query that it keeps the rows, and copies them to an archive beside them."""
        table = self.family.tables[removal.table]
        if batch:
            batch.keep(query, part, table, [*table.columns], removal.rows, ORIGIN)
        if self.copies and self.archive is self.session:
            query.add("copied", self.copies[removal.table].insert(removal.rows))

    def _remove(
        self, query: Query, removals: list[Removal], keys: Keys, batch: kept.Batch | None
    ) -> tuple[Counter[int], list[str] | None]:
        """Gives the counts by table and, as `keys_of` does, the keys of the named table.

        Where rows are copied or kept, it lets no trigger take further ones out of these tables.
        """
        tables = self.family.tables
        is_saved = self.copies or self.settings.undo_days
        if not (is_saved and any(each.has_trigger("DELETE") for each in tables)):
            return self._execute(query, removals, keys, batch)
        before = self._count_deleted()
        counts, found = self._execute(query, removals, keys, batch)
        self.connection.execute(CHECK_DEFERRED)
        for place, deleted in (self._count_deleted() - before).items():
            if deleted > counts[place]:
                raise BadRow(
                    f"A trigger deletes further rows of {tables[place]}, of which the job would "
                    f"have no copy. {DISABLE}"
                )
        return counts, found

    def _count_deleted(self) -> Counter[int]:
        """Reads PostgreSQL's own count of the rows that this connection deleted, by table."""
        counts: Counter[int] = Counter()
        for place, table in enumerate(self.family.tables):
            ((counts[place],),) = self.connection.execute(DELETED, [table.partitions])
        return counts

    def _execute(
        self, query: Query, removals: list[Removal], keys: Keys, batch: kept.Batch | None
    ) -> tuple[Counter[int], list[str] | None]:
        for part, removal in enumerate(removals):
            self._save(query, part, removal, batch)
        results = [keys_of(removals[0].rows, ORIGIN, keys.size)]
        for removal in removals:
            table = self.family.tables[removal.table]
            row = table.packed(table.columns)
            texts = f"(SELECT array_agg({row})::text FROM {removal.rows})"
            results += [
                f"(SELECT count(*) FROM {removal.rows})",
                texts if self.settings.to_source else "NULL",
            ]
        try:
            ((found, *values),) = query.execute(self.connection, f"SELECT {', '.join(results)}")
        except errors.TriggeredDataChangeViolation:
            raise BadRow(
                "A BEFORE DELETE trigger changes or deletes a row that goes in the same statement, "
                f"such as a child. {DISABLE}"
            ) from None
        counts: Counter[int] = Counter()
        for removal, count, rows in zip(removals, values[::2], values[1::2], strict=True):
            counts[removal.table] += count
            if rows:
                self._copy_elsewhere(removal.table, rows)
        return counts, found

    def _copy_elsewhere(self, place: int, rows: str) -> None:
        if self.journal:
            self.journal.add(self.copies[place], rows)
        else:
            self.copies[place].put_in(self.archive.connection, rows)

    def _counters(self, counts: Counter[int]) -> dict[str, int]:
        names = ["rows_affected"]
        for table in self.family.tables[1:]:
            is_taken = table.shown in ("rows_affected", "no_longer_matched")
            names.append(f"{table.schema}.{table.name}" if is_taken else table.shown)
        return {name: counts[place] for place, name in enumerate(names)}
