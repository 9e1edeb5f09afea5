"""A file's rows in a temporary table, from which a kind loads them set-based."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from django.db import connection
from psycopg.sql import Literal

from console.kit import sql
from console.kit.files.cells import Type
from console.kit.files.table import BadRow
from console.kit.files.text import fold
from console.kit.refusal import quote
from console.kit.sql import identifier
from splitter.imports.fields import Column, Field

FIELD_TYPES = {
    Type.TEXT: "text",
    Type.NUMBER: "numeric",
    Type.DATE: "text",
    Type.BOOLEAN: "boolean",
}
PAIRS_A_CALL = 50  # A PostgreSQL function takes 100 arguments.
MANY = 1000


class FileRows:
    """The table `import_rows`: `line`, then a column for each field, then the other columns.

    A field that the file lacks is NULL throughout. Dates are ISO text, in UTC.
    """

    def __init__(
        self, fields: Sequence[Field], identity: Sequence[str], typed_by: str, columns: list[Column]
    ) -> None:
        """Takes the file's columns, and three things as a `Kind` declares them."""
        self._fields, self._identity, self._typed_by = fields, identity, typed_by
        self.count = 0
        self.others = {f"other_{n}": each for n, each in enumerate(columns) if not each.field}
        self._names = [
            identifier(each.field.name) if each.field else f"other_{n}"
            for n, each in enumerate(columns)
        ]
        self._types_of_columns = [each.type or Type.TEXT for each in columns]
        self._headings = {each.field.name: each.in_file for each in columns if each.field}
        self.all_headings: Sequence[str] = ()
        """Also of the columns that are left out."""
        self.may_repeat = True
        """False once it is known that no id stands on two lines."""
        self.is_whole = True
        """False in a preview of a long file's first lines."""
        self.is_part = False
        """True for a chunk of a link's rows. Others, with other ids, may be loading too."""
        self.skipped_ids: set[str] = set()
        self.unread: dict[int, dict[str, str | None]] = {}
        """For a kind without ids, the bad rows that never reached the table, apart from rows of
        totals. Each line has the values of those of its fields that could be read."""
        self.unidentified: list[int] = []
        """The lines of the bad rows whose id cannot be read."""

    def has(self, field: str) -> bool:
        return field in self._headings

    def merged(self, stored: str, *fields: str) -> str:
        """Writes SQL for an upsert's new values: what the file has no column for stays as it is."""
        return ", ".join(f"{'excluded' if self.has(name) else stored}.{name}" for name in fields)

    @property
    def other_keys(self) -> list[str]:
        return [fold(each.heading) for each in self.others.values()]

    def others_as_json(self, casts: Mapping[str, str] | None = None) -> str:
        """Writes SQL for an object of the other columns' filled cells, by their `other_keys`."""
        suffixes = {key: f"::{cast}" for key, cast in (casts or {}).items()}
        pairs = [
            f"{_quoted(key)}, {name}{suffixes.get(key, '')}"
            for key, name in zip(self.other_keys, self.others, strict=True)
        ]
        parts = [", ".join(pairs[n : n + PAIRS_A_CALL]) for n in range(0, len(pairs), PAIRS_A_CALL)]
        whole = " || ".join(f"jsonb_build_object({part})" for part in parts or [""])
        # Stripping builds the object a second time, so a row without an empty cell is spared it.
        has_gaps = " OR ".join(["false", *(f"{name} IS NULL" for name in self.others)])
        return f"CASE WHEN {has_gaps} THEN jsonb_strip_nulls({whole}) ELSE {whole} END"

    def others_differ(self, stored: str) -> str:
        """Writes SQL that is false where an object has each of the other columns' texts already.

        It is much quicker than building an object to compare.
        """
        pairs = zip(self.other_keys, self.others, strict=True)
        tests = [
            f"{stored} ->> {_quoted(key)} IS DISTINCT FROM {name}::text" for key, name in pairs
        ]
        return f"({' OR '.join(['false', *tests])})"

    def create(self) -> None:
        types = {identifier(field.name): field.type for field in self._fields}
        types |= {name: each.type or Type.TEXT for name, each in self.others.items()}
        types |= dict.fromkeys(self._as_spelled, Type.TEXT)
        columns = ", ".join(f"{name} {FIELD_TYPES[kind]}" for name, kind in types.items())
        # With the default 4 MB, joining a million rows goes by way of the disk.
        sql.execute("SET LOCAL work_mem = '64MB'")
        sql.execute("DROP TABLE IF EXISTS pg_temp.import_rows")
        sql.execute(f"CREATE TEMPORARY TABLE import_rows (line int, {columns}) ON COMMIT DROP")

    def fill(self, blocks: Iterable[bytes]) -> None:
        """Takes CSV: the line, the columns, and once more, as spelled, those that were text."""
        names = ", ".join([*self._names, *self._as_spelled])
        with connection.cursor() as cursor, connection.wrap_database_errors:
            with cursor.copy(f"COPY import_rows (line, {names}) FROM STDIN (FORMAT csv)") as copy:
                for block in blocks:
                    copy.write(block)
            self.count = cursor.rowcount
        self._analyze()

    def fill_from(self, values: Sequence[str], rows: str) -> None:
        """Takes SQL for each column's text, and the FROM clause of rows that have a `line`."""
        casts = (
            f"({value})::{FIELD_TYPES[kind]}"
            for value, kind in zip(values, self._types_of_columns, strict=True)
        )
        self.count = sql.execute(
            f"""INSERT INTO import_rows (line, {", ".join(self._names)})
                SELECT line, {", ".join(casts)} FROM {rows}"""
        )
        self._analyze()

    def _analyze(self) -> None:
        # Only fields are joined or grouped by, and sampling each column takes time.
        fields = ", ".join(["line", *(identifier(field.name) for field in self._fields)])
        sql.execute(f"ANALYZE import_rows ({fields})")

    def keep_as_text(self, name: str) -> None:
        """Takes one of the other columns as the file spells it, as its stored values are."""
        sql.execute(f"ALTER TABLE import_rows DROP {name}")
        sql.execute(f"ALTER TABLE import_rows RENAME {name}_text TO {name}")
        self.others[name].type, self.others[name].was_text = Type.TEXT, False

    @property
    def _as_spelled(self) -> list[str]:
        return [f"{name}_text" for name, each in self.others.items() if each.was_text]

    def remove_repeats(self) -> list[BadRow]:
        """Removes the rows that repeat an id. A repeat with other content is a bad row."""
        if not (self._identity and self.may_repeat):
            return []
        # NULL equals nothing, not even itself, so an empty cell would hide a repeat.
        spelled = {
            identifier(each.name): f"coalesce({identifier(each.name)}, '')"
            for each in self._fields
            if each.name in self._identity and not each.required
        }
        # Ids are exact, but the name of what they belong to is found in any letter case.
        if self._typed_by:
            owner = identifier(self._typed_by)
            spelled[owner] = f"lower({owner})"
        names = [identifier(name) for name in self._identity]
        identity = ", ".join(spelled.get(name, name) for name in names)
        # Grouping by one number finds the few candidates in half the time.
        exact = [name for name in names if name not in spelled]
        hashed = f"hashtextextended({' || '.join(exact)}, 0)"
        content = f"ROW({', '.join(spelled.get(name, name) for name in self._names)})"
        repeats = sql.fetch(
            f"""WITH repeats AS (
                    SELECT line, first_value(line) OVER same AS first,
                           {content} = first_value({content}) OVER same AS alike
                    FROM import_rows WHERE {hashed} IN (
                        SELECT {hashed} FROM import_rows GROUP BY 1 HAVING count(*) > 1)
                    WINDOW same AS (PARTITION BY {identity} ORDER BY line))
                DELETE FROM import_rows USING repeats
                WHERE import_rows.line = repeats.line AND repeats.line <> first
                RETURNING repeats.line, first, alike, {names[-1]}::text"""
        )
        self.count -= len(repeats)
        heading = self._headings[self._identity[-1]]
        return [
            BadRow(line, heading, f"{quote(key)} is on line {first} too, with other content")
            for line, first, alike, key in repeats
            if not alike
        ]

    def where(self, condition: str, field: str, problem: str) -> list[BadRow]:
        """Lists the rows, called `r`, that meet the condition, as bad rows of that field."""
        found = sql.fetch(
            f"SELECT line, r.{identifier(field)}::text FROM import_rows r WHERE {condition}"
        )
        return [BadRow(line, field, f"{quote(value)} {problem}") for line, value in found]

    def as_in_file(self, row: BadRow) -> BadRow:
        """Calls a bad row's column by the file's heading, where the kind has named its field."""
        return replace(row, column=self._headings.get(row.column, row.column))

    def remove(self, bad: Iterable[BadRow]) -> None:
        if lines := [row.line for row in bad]:
            id = "id" if self.has("id") else "NULL"
            removed = sql.fetch(
                f"DELETE FROM import_rows WHERE line = ANY(%s::int[]) RETURNING {id}",
                [sql.array(lines)],
            )
            self.count -= len(removed)
            self.skipped_ids.update(each for (each,) in removed if each)


def _quoted(key: str) -> str:
    return Literal(key).as_string().replace("%", "%%")


@contextmanager
def joining_by_hash() -> Iterator[None]:
    """For statements that join the rows to a table, such as an INSERT … WHERE NOT EXISTS.

    The planner may take the table to be nearly empty, and read it anew for each row while the
    statement itself fills it. So where the rows are many, it is made to hash the table instead.
    """
    if sql.execute(f"SELECT FROM import_rows OFFSET {MANY} LIMIT 1"):
        sql.execute("SET LOCAL enable_nestloop = off")
    yield
    sql.execute("SET LOCAL enable_nestloop TO DEFAULT")


def analyze(table: str, created: int) -> None:
    """Updates a table's statistics after a large import.

    A run may follow an import at once, and must not be planned for the table as it was.
    """
    if created > MANY:
        sql.execute(f"ANALYZE {table}")
