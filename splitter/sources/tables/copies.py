"""Puts rows into a table from their packed texts, and takes exactly those rows out again."""

from collections.abc import Sequence
from dataclasses import dataclass

from console.kit.refusal import Refusal
from splitter.sources.connections import Connection
from splitter.sources.schema.catalog import Relation, columns_sql, quoted
from splitter.sources.sql.key_type import unpacked
from splitter.sources.tables.query import Query

# A table without a key may hold equal rows, of which only so many go as were put in.
FOUND = """
    SELECT tableoid, ctid FROM (
        SELECT copy.tableoid, copy.ctid, wanted.count,
               row_number() OVER (PARTITION BY wanted.digest) AS number
        FROM {table} AS copy JOIN (
            SELECT *, count(*) FROM ({fingerprints}) AS each ({names}) GROUP BY {names}) AS wanted
        ON ({own}) = ({theirs})) AS numbered
    WHERE number <= count
"""
TAKE_OUT = """
    DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT ctid FROM {found}))
      AND ((tableoid, ctid) IN (TABLE {found})) IS TRUE
"""


@dataclass(frozen=True)
class Copies:
    """A row is known by its *fingerprint*: the `lookup` columns, and a digest of all `columns`."""

    table: Relation
    columns: Sequence[str]
    lookup: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in self.columns:
            if name not in self.table.columns:
                raise Refusal(f"{self.table} lacks the column {name}. Add it, and retry.")

    def insert(self, rows: str) -> str:
        """Writes the INSERT of a query's rows, which have the columns under their own names."""
        # PostgreSQL works a generated column out again.
        stored = (name for name in self.columns if not self.table.columns[name].is_generated)
        names = ", ".join(columns_sql(stored))
        return (
            f"INSERT INTO {self.table.sql} ({names}) OVERRIDING SYSTEM VALUE "
            f"SELECT {names} FROM {rows}"
        )

    def unpacked(self, texts: str) -> str:
        """Gives the rows in an array of packed texts, to stand after FROM."""
        names = ", ".join(columns_sql(self.columns))
        return f"({unpacked(texts, self._types(self.columns))}) AS saved ({names})"

    def fingerprint(self, alias: str = "") -> list[str]:
        row = self.table.packed(self.columns, columns_sql(self.columns, alias))
        digest = f"encode(sha256(convert_to({row}, 'UTF8')), 'base64')"
        return [*columns_sql(self.lookup, alias), digest]

    def insert_and_check(self, query: Query, rows: Sequence[str]) -> str:
        """Adds an INSERT of packed rows to a query. Gives SQL for whether none was altered."""
        saved = self.unpacked(query.bind_texts(rows))
        if "INSERT" not in self.table.intercepted:
            back = query.add("back", f"{self.insert(saved)} RETURNING 1")
            return f"(SELECT count(*) > 0 FROM {back})"
        columns = self.table.columns
        stored = [name for name in self.columns if not columns[name].is_generated]
        row = self.table.packed(
            stored, [f"{quoted(name)}::{columns[name].declared}" for name in stored]
        )
        back = query.add("back", f"{self.insert(saved)} RETURNING {row}")
        return f"NOT EXISTS (SELECT {row} FROM {saved} EXCEPT ALL TABLE {back})"

    def put_in(self, connection: Connection, rows: str | list[str]) -> None:
        """Inserts an array of packed rows."""
        query = Query()
        query.execute(connection, self.insert(self.unpacked(f"{query.bind(rows)}::text[]")))

    def take_out_rows(self, connection: Connection, rows: Sequence[str]) -> int:
        """Deletes one equal row for each of these packed ones, and counts them."""
        query = Query()
        saved = self.unpacked(query.bind_texts(rows))
        return self._take_out(
            connection, query, f"SELECT {', '.join(self.fingerprint())} FROM {saved}"
        )

    def take_out_by_fingerprints(self, connection: Connection, fingerprints: Sequence[str]) -> int:
        query, types = Query(), [*self._types(self.lookup), "text"]
        return self._take_out(connection, query, unpacked(query.bind_texts(fingerprints), types))

    def _take_out(self, connection: Connection, query: Query, fingerprints: str) -> int:
        names = [*(f"key{place}" for place in range(len(self.lookup))), "digest"]
        found = FOUND.format(
            table=self.table.sql,
            fingerprints=fingerprints,
            names=", ".join(names),
            own=", ".join(self.fingerprint("copy")),
            theirs=", ".join(f"wanted.{name}" for name in names),
        )
        taking = TAKE_OUT.format(table=self.table.sql, found=query.add("found", found))
        return query.execute(connection, taking).rowcount

    def _types(self, names: Sequence[str]) -> list[str]:
        return [self.table.columns[name].type for name in names]
