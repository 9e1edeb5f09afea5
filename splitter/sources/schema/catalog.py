"""What a source's catalog says about a table."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from psycopg import errors, sql

from console.kit.refusal import Refusal, quote, unknown
from splitter.sources.connections import Connection
from splitter.sources.sql.key_type import KeyType, packed

TABLES = """
    SELECT class.oid, class.oid::regclass::text, nspname, relname
    FROM pg_class class JOIN pg_namespace space ON space.oid = relnamespace
    WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'loadsplitter_runs')
      AND has_schema_privilege(space.oid, 'USAGE')
"""
LISTED = f"{TABLES} AND relkind::text = ANY(%s) AND NOT relispartition ORDER BY 2 LIMIT 10000"
# As its name is written in SQL, or as it is spelled.
NAMED = f"""{TABLES} AND (
    class.oid = %(parsed)s OR nspname || '.' || relname = %(name)s
    OR relname = %(name)s AND pg_table_is_visible(class.oid))
"""
DESCRIPTION = """
    SELECT nspname, relname, class.oid::regclass::text, relkind,
           relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = class.oid),
           row_security_active(class.oid),
           ARRAY(SELECT tgtype FROM pg_trigger
                 WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgrelid = ANY(
                     class.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(class.oid)))),
           class.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(class.oid) WHERE level > 0),
           (SELECT json_agg(json_build_array(
                       attname, format_type(coalesce(nullif(typbasetype, 0), atttypid), -1),
                       format_type(atttypid, atttypmod), attgenerated <> '', attidentity = 'a',
                       attnotnull, typbasetype::bigint) ORDER BY attnum)
            FROM pg_attribute JOIN pg_type type ON type.oid = atttypid
            WHERE attrelid = class.oid AND attnum > 0 AND NOT attisdropped),
           (SELECT json_agg(json_build_array(ARRAY(
                       SELECT coalesce(attname, '')
                       FROM unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY AS key (number, place)
                       LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number)
                       ORDER BY place), indisunique AND indpred IS NULL)
                   ORDER BY indisprimary DESC, indnkeyatts, indexrelid)
            FROM pg_index WHERE indrelid = class.oid AND indisvalid
              AND coalesce(pg_get_expr(indpred, indrelid), '') IN ('', (
                  SELECT format('(%%I IS NOT NULL)', attname) FROM pg_attribute
                  WHERE (attrelid, attnum) = (indrelid, indkey[0]))))
    FROM pg_class class JOIN pg_namespace space ON space.oid = relnamespace WHERE class.oid = %s
"""
# Asked apart, because planning it would slow every chunk's DESCRIPTION.
INNERMOST_TYPE = """
    WITH RECURSIVE bases (base) AS (
        SELECT %s::oid UNION ALL SELECT typbasetype FROM pg_type JOIN bases ON oid = base)
    SELECT format_type(oid, -1) FROM bases JOIN pg_type ON oid = base WHERE typbasetype = 0
"""
# No type that is built into PostgreSQL is a domain.
LAST_BUILT_IN_OID = 9999
# Where a row lies, and which transaction wrote it. It stands in for a key until the row is edited.
PLACE = ("tableoid", "ctid", "xmin")
PLACE_TYPE = KeyType(("oid", "tid", "bigint"))
# The bits of a trigger's type.
VERBS, BEFORE_EACH_ROW = {"INSERT": 4, "DELETE": 8, "UPDATE": 16}, 3


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """What its text is cast to. Without a length, because a cast would cut a value to it."""
    declared: str
    is_generated: bool
    is_always_identity: bool
    is_required: bool

    def exact(self, value: str) -> str:
        """Gives SQL for a value of this column, of which a cast to text loses nothing."""
        # The cast drops trailing spaces, and only a declared length would put them back.
        if self.type == "bpchar" and not self.declared.startswith("character("):
            return f"textin(bpcharout({value}))"
        return value


@dataclass(frozen=True)
class Index:
    columns: list[str]
    """An expression is blank."""
    is_unique: bool


@dataclass(frozen=True)
class Relation:
    oid: int
    schema: str
    name: str
    shown: str
    """Its name as the source's login would write it."""
    kind: str
    has_heirs: bool
    hides_rows: bool
    """Whether row-level security applies to the login."""
    triggers: list[int]
    """The `tgtype` of each enabled trigger, on it or on a partition."""
    partitions: list[int]
    """Its own OID, and those of its partitions at any depth."""
    columns: dict[str, Column]
    indexes: list[Index]

    def __str__(self) -> str:
        return self.shown

    @property
    def sql(self) -> str:
        return quoted(self.schema, self.name)

    @property
    def is_partitioned(self) -> bool:
        return self.kind == "p"

    @property
    def intercepted(self) -> list[str]:
        """The verbs before which a trigger may alter or skip each row."""
        return [verb for verb in VERBS if self.has_trigger(verb, BEFORE_EACH_ROW)]

    def has_trigger(self, verb: str, timing: int = 0) -> bool:
        bits = VERBS[verb] | timing
        return any(each & bits == bits for each in self.triggers)

    @property
    def key(self) -> list[str]:
        """The primary key, else a unique index on columns that are not null, else PLACE."""
        for index in self.indexes:
            if index.is_unique and self.requires(index.columns):
                return index.columns
        return list(PLACE)

    def column(self, name: str, field: str = "") -> Column:
        """Finds a column by its name as it is spelled, or as it is written in SQL."""
        parsed = name[1:-1].replace('""', '"') if name[:1] == name[-1:] == '"' else name.lower()
        if found := self.columns.get(name) or self.columns.get(parsed):
            return found
        raise unknown(f"column of {self}:", name, self.columns, field)

    def key_type(self, key: Iterable[str]) -> KeyType:
        if tuple(key) == PLACE:
            return PLACE_TYPE
        return KeyType(tuple(self.column(name).type for name in key))

    def packed(self, names: Collection[str], values: Sequence[str] = ()) -> str:
        """Gives SQL for one text that holds these columns exactly, or these values of theirs."""
        pairs = zip(names, values or columns_sql(names), strict=True)
        return packed([self.columns[name].exact(value) for name, value in pairs])

    def requires(self, columns: Iterable[str]) -> bool:
        return all(name in self.columns and self.columns[name].is_required for name in columns)

    def is_unique_on(self, columns: Iterable[str]) -> bool:
        return any(each.is_unique and {*each.columns} <= {*columns} for each in self.indexes)

    def has_index_on(self, columns: Iterable[str]) -> bool:
        return any(each.columns[0] in columns for each in self.indexes)


def quoted(*name: str) -> str:
    return sql.Identifier(*name).as_string()


def columns_sql(names: Iterable[str], table: str = "") -> list[str]:
    """Writes these columns as SQL, each after the table's name or alias if one is given."""
    prefix = f"{table}." if table else ""
    # A transaction's id cannot be sorted as it is.
    return [prefix + ("xmin::text::bigint" if name == "xmin" else quoted(name)) for name in names]


def abridged(names: Iterable[str], length: int) -> list[str]:
    """Writes SQL for these columns' texts. A longer one is given by its two ends and its length."""
    return [
        f"""CASE WHEN length({each}::text) <= {length} THEN {each}::text
            ELSE left({each}::text, {length // 2}) || ' … ' || right({each}::text, {length // 2})
                 || ' (' || length({each}::text) || ' characters)' END"""
        for each in columns_sql(names)
    ]


def table_names(connection: Connection, with_views: bool = False) -> list[str]:
    kinds = ["r", "p", "v", "m", "f"] if with_views else ["r", "p"]
    return [shown for _, shown, _, _ in connection.execute(LISTED, [kinds])]


def find(connection: Connection, name: str, field: str = "table") -> int:
    """Finds the OID of the table that a user means."""
    parsed = None
    not_a_name = (errors.InvalidName, errors.SyntaxError, errors.FeatureNotSupported)
    with suppress(*not_a_name), connection.transaction():
        ((parsed,),) = connection.execute("SELECT to_regclass(%s)::oid", [name])
    found = connection.execute(NAMED, {"parsed": parsed, "name": name}).fetchall()
    if not found:
        raise unknown("table", name, table_names(connection), field)
    if len(found) > 1:
        meanings = " or ".join(quoted(schema, table) for _, _, schema, table in found)
        raise Refusal(f"{quote(name)} may mean {meanings}. Write it as one of these.", field)
    return int(found[0][0])


def describe(connection: Connection, oid: int) -> Relation:
    ((*facts, columns, indexes),) = connection.execute(DESCRIPTION, [oid])
    return Relation(
        oid,
        *facts,
        columns={each[0]: _column(connection, *each) for each in columns or []},  # type: ignore[misc]
        indexes=[Index(*each) for each in indexes or []],
    )


def _column(connection: Connection, name: str, type: str, *facts: Any) -> Column:
    """Looks through a domain over a domain, whose cast would cut or round a value too."""
    *others, base = facts
    if base > LAST_BUILT_IN_OID:
        ((type,),) = connection.execute(INNERMOST_TYPE, [base])
    return Column(name, type, *others)


def named(connection: Connection, name: str) -> Relation:
    return describe(connection, find(connection, name))


def require_plain_table(table: Relation, field: str = "table") -> None:
    if table.kind not in ("r", "p"):
        raise Refusal(f"{table} is not a table. Name the table behind it.", field)
    if table.has_heirs:
        raise Refusal(
            f"Other tables inherit from {table}. They may have further columns, and repeat its "
            "keys. Name one of them, or use an SQL statement.",
            field,
        )
