"""A table of ours on a source, which is kept equal to an export."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

import psycopg
from pydantic import BaseModel

from console.kit.batches import batched
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.refusal import Refusal, quote
from splitter.imports import kind_registry
from splitter.imports.query_export import QueryExport
from splitter.links.frozen import Definition
from splitter.links.linkage import linkages
from splitter.sources.connections import Connection
from splitter.sources.receipts import own_tables
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import Relation, columns_sql, quoted
from splitter.sources.sql.key_type import EXACT_TEXTS

TYPES = {Type.NUMBER: "numeric", Type.DATE: "timestamptz", Type.BOOLEAN: "boolean"}
LONGEST_NAME = 63
STAGED = "pg_temp.loadsplitter_export"


class Contents(BaseModel):
    """What the table held at the end of one of our transactions."""

    table: list[str]
    columns: list[str]
    checksum: str
    export: str
    """The digest of the export that it was made equal to."""
    types: dict[str, str] = {}
    """Of that export's columns. The table's own may differ, if the user has made it."""


class OwnTable:
    """Its methods work in the caller's transaction on the source."""

    def __init__(self, definition: Definition, connection: Connection) -> None:
        self.definition, self.connection = definition, connection
        self.kind = kind_registry.find(definition.kind)
        self.relation: Relation | None = None
        connection.execute(EXACT_TEXTS)
        with suppress(Refusal):
            self.relation = catalog.named(connection, definition.table)
        if self.relation:
            catalog.require_plain_table(self.relation)

    def export(self) -> Export:
        return self.kind.export(None, self.definition.only)

    def is_equal(self, possible: Sequence[Contents]) -> bool:
        if not (self.relation and (contents := self.require_ours(possible))):
            return False
        export, digest = self.export(), sha256()
        for _ in _digested(export, digest):
            pass
        return contents.export == digest.hexdigest()

    def create_and_lock(self) -> None:
        """Readers go on. The lock keeps two syncs apart, and others' rows from slipping in."""
        if not self.relation:
            own_tables.wait_for_other_creators(self.connection)
            schema, name = self._name()
            if own_tables.lacks(self.connection, table := quoted(schema, name)):
                columns = ", ".join(
                    f"{quoted(n)} {t}" for n, t in self._types(self.export()).items()
                )
                definition = {table: f"CREATE TABLE {table} ({columns});"}
                own_tables.create(
                    self.connection, self.definition.source, quoted(schema), definition
                )
            self.relation = catalog.named(self.connection, table)
        self.connection.execute(f"LOCK TABLE {self.relation.sql} IN EXCLUSIVE MODE")
        self.relation = catalog.describe(self.connection, self.relation.oid)

    def require_ours(self, possible: Sequence[Contents]) -> Contents | None:
        """Finds which of our writes the table holds, and refuses one that holds anything else."""
        assert self.relation
        for each in possible:
            is_it = each.table == self._place and {*each.columns} <= self.relation.columns.keys()
            if is_it and self._checksum(each.columns) == each.checksum:
                return each
        if self.connection.execute(f"SELECT FROM {self.relation.sql} LIMIT 1").rowcount:
            raise Refusal(
                f"{self.relation} holds rows that the link did not write, or someone has changed "
                "its rows. Nothing was written. Name another table, or empty this one.",
                "table",
            )
        return None

    def make_equal(self, possible: Sequence[Contents]) -> tuple[dict[str, int], Contents]:
        assert self.relation
        export, digest, table = self.export(), sha256(), self.relation.sql
        types = self._types(export)
        self._fit_columns(types, [each for each in possible if each.table == self._place])
        columns = ", ".join(columns_sql(export.headings))
        self.connection.execute(
            f"""CREATE TEMPORARY TABLE {STAGED} ON COMMIT DROP
                AS SELECT {columns} FROM {table} LIMIT 0"""
        )
        with self.connection.cursor().copy(f"COPY {STAGED} FROM STDIN") as stream:
            for row in _digested(export, digest):
                stream.write_row(row)
        self.connection.execute(f"ANALYZE {STAGED}; SET LOCAL enable_nestloop = off")
        key = self._key(export.headings)
        same_key, same_row = _same(key or export.headings), _same(export.headings)
        new = ", ".join(columns_sql(export.headings, "new"))
        statements = {
            "removed": f"""DELETE FROM {table} AS old
                           WHERE NOT EXISTS (SELECT FROM {STAGED} AS new WHERE {same_key})""",
            "updated": f"""UPDATE {table} AS old SET ({columns}) = ROW({new})
                           FROM {STAGED} AS new WHERE {same_key} AND NOT {same_row}""",
            "created": f"""INSERT INTO {table} ({columns}) SELECT * FROM {STAGED} AS new
                           WHERE NOT EXISTS (SELECT FROM {table} AS old WHERE {same_key})""",
        }
        counts = {name: self.connection.execute(each).rowcount for name, each in statements.items()}
        contents = Contents(
            table=self._place,
            columns=list(export.headings),
            checksum=self._checksum(export.headings),
            export=digest.hexdigest(),
            types=types,
        )
        return {**counts, "written_back": counts["created"] + counts["updated"]}, contents

    @property
    def _place(self) -> list[str]:
        assert self.relation
        return [self.definition.source, self.relation.sql]

    def _name(self) -> tuple[str, str]:
        """Reads the name as it is written in SQL or, failing that, as it is spelled."""
        parts = [self.definition.table]
        with suppress(psycopg.errors.InvalidParameterValue), self.connection.transaction():
            ((parts,),) = self.connection.execute("SELECT parse_ident(%s)", parts)
        ((usual,),) = self.connection.execute("SELECT current_schema()")
        *_, schema, name = [usual, *parts]
        if len(parts) > 2 or not schema or len(name.encode()) > LONGEST_NAME:
            raise Refusal(
                f"Write the table as schema.name, with a name of up to {LONGEST_NAME} bytes.",
                "table",
            )
        return schema, name

    def _types(self, export: Export) -> dict[str, str]:
        for heading in export.headings:
            if len(heading.encode()) > LONGEST_NAME:
                raise Refusal(f"The heading {quote(heading)} is too long for a column's name.")
        if isinstance(export, QueryExport):
            return dict(zip(export.headings, export.types(), strict=True))
        known = {field.name: TYPES.get(field.type, "text") for field in self.kind.fields}
        return {heading: known.get(heading, "text") for heading in export.headings}

    def _key(self, headings: Sequence[str]) -> Sequence[str]:
        """A row whose key stays is updated. Without a key, a changed row is replaced."""
        linkage = linkages().get(self.kind.name)
        key = linkage(self.kind).key if linkage else []
        return [name for name in key if name in headings]

    def _fit_columns(self, types: dict[str, str], written: Sequence[Contents]) -> None:
        assert self.relation
        changes = {}
        for name, sql_type in types.items():
            column = self.relation.columns.get(name)
            if not column:
                changes[name] = f"ADD {quoted(name)} {sql_type}"
            elif any(each.types.get(name, sql_type) != sql_type for each in written):
                ((wanted,),) = self.connection.execute("SELECT %s::regtype::text", [sql_type])
                if column.type != wanted:
                    values = "" if sql_type == "text" else " USING NULL"
                    changes[name] = f"ALTER {quoted(name)} TYPE {sql_type}{values}"
        if not changes:
            return
        statement = f"ALTER TABLE {self.relation.sql} {', '.join(changes.values())};"
        # A subscriber that lacks a published column stops.
        published = self.connection.execute(own_tables.PUBLICATIONS, [[self.relation.sql]])
        if published.rowcount or not written:
            raise Refusal(
                f"{self.relation} lacks the export's column {quote(next(iter(changes)))}, or its "
                "type. If it is the right table, have this run on it, and first on any subscriber: "
                f"{statement}",
                "table",
            )
        self.connection.execute(statement)
        self.relation = catalog.describe(self.connection, self.relation.oid)

    def _checksum(self, columns: Sequence[str]) -> str:
        assert self.relation
        # In UTC, so that the text of a moment does not depend on the source's setting.
        values = [
            f"{quoted(name)} AT TIME ZONE 'UTC'"
            if self.relation.columns[name].type == "timestamp with time zone"
            else quoted(name)
            for name in columns
        ]
        row = f'ROW({", ".join(values)})::text COLLATE "C"'
        total = f"concat(count(*), ' ', sum(hashtextextended({row}, 0)))"
        ((checksum,),) = self.connection.execute(f"SELECT {total} FROM {self.relation.sql}")
        return str(checksum)


def _same(columns: Iterable[str]) -> str:
    """As texts, so that two empty cells are the same."""
    old, new = (", ".join(columns_sql(columns, side)) for side in ("old", "new"))
    return f"ROW({old})::text = ROW({new})::text"


def _digested(export: Export, digest: Any) -> Iterator[Sequence[Any]]:
    digest.update(repr(list(export.headings)).encode())
    for block in batched(export.rows, 1000):
        digest.update(repr(block).encode())
        yield from block
