"""A link's table on its source, and the SQL that reads it.

A key's hash is the sum of its rows' hashes, and a row's is the sum of one for the columns that are
taken in and one for each that is written back. So a write of ours changes only its own part.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property

import psycopg
from django.db import connection as console

from console.kit.copying import blocks_of_lines
from console.kit.refusal import Refusal
from console.kit.sql import literal
from splitter.engine.component import Context
from splitter.engine.db.errors import explain, is_transient
from splitter.engine.keys import Keys
from splitter.imports.fields import Column
from splitter.links.frozen import Definition
from splitter.links.rules import texts
from splitter.links.tables import mapping
from splitter.links.tables.keys import Key
from splitter.links.tables.mapping import Written
from splitter.links.tables.stored import Stored
from splitter.sources.connections import Connection
from splitter.sources.frozen import SourceSettings
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import PLACE, quoted
from splitter.sources.session import Session
from splitter.sources.sql.key_type import EXACT_TEXTS, TEXT_TYPES
from splitter.sources.tables import family
from splitter.sources.tables.frozen import enclosed

Reading = Callable[[], AbstractContextManager[Connection]]
"""Opens a transaction on the source that only reads."""

MODULUS = 2**56
BUCKETS = 2**16
"""Keys are summed in so many buckets, and only those whose sums differ are compared one by one."""
# The types whose values can be found again from their text.
FOUND_BY_TEXT = (*texts.INTEGERS, *TEXT_TYPES, "uuid", "numeric", "date")
DEFAULTS = """
    SELECT attname, pg_get_expr(adbin, adrelid) FROM pg_attrdef
    JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = %s
"""
CONSTANT = re.compile(r"[0-9.]+|true|false|'(?:[^']|'')*'::[\w .\"]+")


class LinkedTable:
    """Making one checks the link against the source, and reads no row."""

    def __init__(self, definition: Definition, reading: Reading, **options: object) -> None:
        """`options` are the kind's own, as an import takes them."""
        self.definition, self._reading = definition, reading
        self.linkage = linkage = mapping.linkage_of(definition, **options)
        self.kind, self.zone = linkage.kind, str(linkage.kind.zone)
        with self.reading() as connection:
            self.relation = catalog.named(connection, definition.table)
            self.columns, self.written = mapping.match(definition, linkage, self.relation)
            self._given = {each.heading: each for each in self.columns if each.field}
            by_column = [name for name in linkage.key if self.column_of(name)]
            constants = {
                name: self._given[name].constant if name in self._given else linkage.blank
                for name in linkage.key
                if name not in by_column
            }
            self.key = Key(linkage, by_column, constants)
            self._require_valid(connection)
            self.defaults = self._read_defaults(connection)
        self.stored = Stored(self.key, self.zone)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._reading() as connection:
            connection.execute(f"{EXACT_TEXTS}; SET LOCAL work_mem = '32MB'; SET LOCAL jit = off")
            yield connection

    def column_of(self, field: str) -> catalog.Column | None:
        given = self._given.get(field)
        return self.relation.columns[given.in_file] if given and given.place is not None else None

    @property
    def taken(self) -> list[Column]:
        """The columns that are taken in, without the values that all rows share."""
        return [each for each in self.columns if each.place is not None]

    @property
    def origin(self) -> list[str]:
        columns = [quoted(self._given[name].in_file) for name in self.key.fields]
        return [self.definition.source, self.relation.sql, *columns]

    @property
    def key_fields(self) -> list[object]:
        """Equal for two links whose keys mean the same stored rows."""
        constants = {
            name: value.lower() if name in self.linkage.folded else value
            for name, value in self.key.constants.items()
        }
        return [self.kind.name, list(self.key.fields), constants]

    @property
    def written_columns(self) -> dict[str, list[object]]:
        return {each.field: [each.column.name, each.is_mapped] for each in self.written}

    @property
    def is_indexed(self) -> bool:
        """Whether a chunk finds its rows without reading all. Of a view, that is not known."""
        id = self.column_of("id")
        is_table = self.relation.kind in ("r", "p", "m")
        return bool(id and (not is_table or self.relation.has_index_on([id.name])))

    def rows(self, keys: Keys | None = None) -> str:
        """Gives the FROM and WHERE clauses for the link's rows, or for those of some keys."""
        return f"FROM {self.relation.sql} WHERE {self.condition(keys)}"

    def condition(self, keys: Keys | None = None) -> str:
        own = enclosed(self.definition.where or "true")
        if keys is None:
            return own
        id = self.column_of("id")
        by_id = (quoted(id.name), id.type) if id and id.type in FOUND_BY_TEXT else ()
        return f"{self.key.among(self._key_texts, keys, *by_id)} AND {own}"

    def text_of(self, name: str, trimmed: bool = False) -> str:
        return texts.as_text(quoted(name), self.relation.columns[name].type, self.zone, trimmed)

    @cached_property
    def key_text(self) -> str:
        return self.key.text(self._key_texts)

    @property
    def bucket(self) -> str:
        return f"(hashtext({self.key_text}) & {BUCKETS - 1})"

    @cached_property
    def hash(self) -> str:
        """Any change of what the columns mean changes the seed, and so has every row read again."""
        meaning = [(each.heading, each.in_file, each.constant) for each in self.columns]
        seed = zlib.crc32(
            repr([sorted(meaning), self.zone, sorted(self.written_columns.items())]).encode()
        )
        names = {each.in_file for each in self.taken} - {each.column.name for each in self.written}
        values = [
            f"{quoted(name)} AT TIME ZONE 'UTC'"
            if self.relation.columns[name].type == texts.MOMENT
            else quoted(name)
            for name in sorted(names)
        ]
        own = _hashed(f"ROW({', '.join(values)})::text", seed)
        return " + ".join([own, *map(self.hash_of, self.written)])

    def theirs(self, written: Written) -> str:
        return self.text_of(written.column.name, trimmed=True)

    def blank(self, written: Written) -> str | None:
        """Gives what the table holds for no value: a default that could not be one of ours."""
        default = self.defaults.get(written.field)
        if not default or written.is_mapped or self.linkage.can_adopt(written.field, default):
            return None
        return default

    def hash_of(self, written: Written) -> str:
        text = f"{self.key_text} || ' ' || {self.theirs(written)}"
        return f"coalesce({_hashed(text, zlib.crc32(written.field.encode()))}, 0)"

    @property
    def line(self) -> str:
        """Numbers the rows. Where their order matters, it is the same at each reading."""
        order = [quoted(each.name) for each in map(self.column_of, self.linkage.order) if each]
        if not self.kind.identity:  # A key may have several rows.
            key, values = self.relation.key, (self.text_of(each.in_file) for each in self.taken)
            order += values if tuple(key) == PLACE else map(quoted, key)
        return (
            f"row_number() OVER (ORDER BY {', '.join(order)})" if order else "row_number() OVER ()"
        )

    def hashes(self, connection: Connection, keys: Keys) -> dict[str, int]:
        found = connection.execute(
            f"""SELECT {self.key_text}, (sum({self.hash}) % {MODULUS})::bigint {self.rows(keys)}
                GROUP BY 1"""
        )
        return dict(found.fetchall())

    def copy(self, query: str, target: str) -> int:
        """Streams a query's rows from the source into a table of the console's, and counts them."""
        count = 0
        with (
            self.reading() as connection,
            closing(blocks_of_lines(connection, f"COPY ({query}) TO STDOUT")) as blocks,  # type: ignore[type-var]
            console.cursor() as cursor,
            cursor.copy(f"COPY {target} FROM STDIN") as stream,
        ):
            for block in blocks:
                stream.write(b"".join(block))
                count += len(block)
        return count

    @cached_property
    def _key_texts(self) -> dict[str, str]:
        return {name: self.text_of(self._given[name].in_file) for name in self.key.fields}

    def _require_valid(self, connection: Connection) -> None:
        """Has PostgreSQL check the names, the types and the login's rights, and run nothing."""
        statements = [f"SELECT {self.hash} {self.rows()}"]
        if self.written:
            catalog.require_plain_table(self.relation, "write_back")
            names = [each.column.name for each in self.written]
            family.require_no_cascade(connection, self.relation, names)
            assignments = ", ".join(f"{quoted(name)} = {quoted(name)}" for name in names)
            statements.append(f"UPDATE {self.relation.sql} SET {assignments}")
        try:
            for statement in statements:
                connection.execute(f"EXPLAIN {statement}")
        except psycopg.Error as error:
            if is_transient(error):
                raise
            raise Refusal(f"PostgreSQL refuses the link: {explain(error)}") from error

    def _read_defaults(self, connection: Connection) -> dict[str, str | None]:
        """Gives, by field, what a row holds if the application has not named the column."""
        if not self.written:
            return {}
        expressions: dict[str, str] = dict(
            connection.execute(DEFAULTS, [self.relation.oid]).fetchall()
        )
        found = {}
        for each in self.written:
            if CONSTANT.fullmatch(expression := expressions.get(each.column.name, "")):
                value = f"({expression})::{each.column.declared}"
                text = texts.as_text(value, each.column.type, self.zone, trimmed=True)
                ((found[each.field],),) = connection.execute(f"SELECT {text}")
        return found


@contextmanager
def reading_in_a_run(context: Context[SourceSettings]) -> Iterator[Connection]:
    """A selection has the run's `select_timeout`, and a chunk its `statement_timeout`."""
    settings, session = context.settings, Session.of(context)
    is_selecting = context.attempt.task.step_id is None
    seconds = settings.select_timeout if is_selecting else settings.statement_timeout
    with session.transaction(seconds, "READ ONLY"):
        session.watch_client()
        yield session.connection


def _hashed(text: str, seed: int) -> str:
    return f'(hashtextextended(({text}) COLLATE "C", {literal(seed)}) & {MODULUS - 1})'
