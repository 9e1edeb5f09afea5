"""The tables that archived rows go to. They have the same names, in another schema or source."""

from collections import Counter
from collections.abc import Sequence
from secrets import randbits

from psycopg import errors

from console.kit.refusal import Refusal
from splitter.sources.connections import Connection
from splitter.sources.receipts import own_tables
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import PLACE, Relation, quoted
from splitter.sources.session import Session
from splitter.sources.tables.copies import Copies

OID = "SELECT to_regclass(%s)::oid"
# 7 is a trigger before the insert of each row.
MAY_ALTER_OR_LOSE = """
    SELECT 'the trigger ' || tgname || ' could alter a copy' FROM pg_trigger
    WHERE tgrelid = ANY(%(oids)s::oid[]) AND tgtype & 7 = 7 AND tgenabled <> 'D'
    UNION ALL SELECT 'the rule ' || rulename || ' could divert a copy' FROM pg_rewrite
    WHERE ev_class = ANY(%(oids)s::oid[]) AND ev_type = '3'
    UNION ALL SELECT 'it is unlogged, and a crash would empty it' FROM pg_class
    WHERE oid = ANY(%(oids)s::oid[]) AND relpersistence <> 'p'
"""
MAY_KEEP = """
    SELECT 'the login may not delete from it' WHERE NOT has_table_privilege(%(oid)s::oid, 'DELETE')
    UNION ALL SELECT 'the rule ' || rulename || ' could keep a copy' FROM pg_rewrite
    WHERE ev_class = %(oid)s AND ev_type = '4'
"""
# What each column's type is made of: a domain's base, an array's element, a range's subtype and a
# composite's fields, at any depth.
PARTS_OF_TYPES = """
    WITH RECURSIVE parts (name, path, type, modifier) AS (
        SELECT attname, ARRAY[]::int[], atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT parts.name, path || part.place::int, part.type, part.modifier
        FROM parts JOIN pg_type ON pg_type.oid = parts.type, LATERAL (
            SELECT 0, typbasetype, typtypmod WHERE typbasetype <> 0
            UNION ALL SELECT 0, typelem, -1 WHERE typelem <> 0
            UNION ALL SELECT 0, rngsubtype, -1 FROM pg_range WHERE rngtypid = pg_type.oid
            UNION ALL SELECT row_number() OVER (ORDER BY attnum), atttypid, atttypmod
            FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped
        ) AS part (place, type, modifier))
    SELECT name, string_agg(format_type(type, modifier), ', ' ORDER BY path)
    FROM parts JOIN pg_type ON pg_type.oid = type
    WHERE typnamespace = 'pg_catalog'::regnamespace GROUP BY name
"""


def require_same_types(
    live: Connection, table: Relation, elsewhere: Connection, archive: Relation
) -> None:
    """Refuses an archive on a source where a type's name stands for something else."""
    theirs: dict[str, str] = dict(elsewhere.execute(PARTS_OF_TYPES, [archive.oid]).fetchall())
    for name, own in live.execute(PARTS_OF_TYPES, [table.oid]):
        if theirs.get(name) != own:
            raise Refusal(
                f"The type {table.columns[name].declared} of the column {name} is made of {own} "
                f"for {table}, and of {theirs.get(name, 'something else')} for {archive}, so a "
                "copy might not be exact. Alter the archive's type, and retry."
            )


def require_removable(connection: Connection, archive: Relation) -> None:
    """Refuses an archive out of which an undo or a withdrawal could not take its copies."""
    reasons = [reason for (reason,) in connection.execute(MAY_KEEP, {"oid": archive.oid})]
    if archive.hides_rows or "DELETE" in archive.intercepted:
        reasons.append("a policy or a trigger could keep a copy")
    if reasons:
        raise Refusal(
            f"Copies must be able to leave {archive} again, for an undo or after a fault between "
            f"two sources, but {reasons[0]}."
        )


def require_apart(
    live: Connection, archive: Connection, tables: list[Relation], schema: str
) -> None:
    """Refuses an archive that is one of the tables themselves. Both are in a transaction."""
    for name, count in Counter(table.name for table in tables).items():
        if count > 1:
            raise Refusal(f"Two of the tables are named {name}, and would share one archive.")
    if not _is_same_database(live, archive):
        return
    own = {oid for table in tables for oid in table.partitions}
    for table in tables:
        ((oid,),) = archive.execute(OID, [quoted(schema, table.name)])
        if oid and not own.isdisjoint(catalog.describe(archive, oid).partitions):
            raise Refusal(
                f"The archive of {table} would be that table itself. Name another to_schema.",
                "to_schema",
            )


def create_missing(session: Session, tables: Sequence[Relation], schema: str) -> None:
    """Works in the caller's transaction."""
    connection, definitions = session.connection, {}
    try:
        for table in tables:
            if own_tables.lacks(connection, name := quoted(schema, table.name)):
                definitions[name] = _definition(table, name)
        if definitions:
            own_tables.create(connection, session.source, quoted(schema), definitions)
    except (
        errors.InsufficientPrivilege,
        errors.UndefinedObject,
        errors.InvalidSchemaName,
    ) as error:
        raise Refusal(
            f"The archive cannot be created on {session.source}: {error.diag.message_primary}. "
            f"Mend that, or have it made in the schema {schema}. {' '.join(definitions.values())}"
        ) from error


def copies_of(
    connection: Connection, live: Relation, schema: str, columns: Sequence[str]
) -> Copies:
    """Finds a table's archive, and refuses one that could not hold these columns exactly."""
    ((oid,),) = connection.execute(OID, [quoted(schema, live.name)])
    if not oid:
        raise Refusal(f"The archive {schema}.{live.name} is gone.")
    archive = catalog.describe(connection, oid)
    catalog.require_plain_table(archive, "to_schema")
    if found := connection.execute(MAY_ALTER_OR_LOSE, {"oids": archive.partitions}).fetchone():
        raise Refusal(f"{archive} cannot be the archive, because {found[0]}.")
    for name in columns:
        own, theirs = live.columns[name], archive.columns.get(name)
        if theirs is None:
            raise Refusal(
                f"The archive {archive} lacks the column {name}. Add it, and retry: "
                f"ALTER TABLE {archive} ADD {quoted(name)} {own.declared};"
            )
        if theirs.declared != own.declared or theirs.is_generated > own.is_generated:
            kind = "generated" if theirs.declared == own.declared else theirs.declared
            raise Refusal(
                f"The column {name} is {kind} in {archive} and {own.declared} in {live}, so a copy "
                "might not be exact. Alter the archive, and retry."
            )
    return Copies(archive, columns, [name for name in _lookup(live) if name in columns])


def _lookup(table: Relation) -> list[str]:
    """Chooses columns by which a copy can be found again. They hold no NULL."""
    if tuple(table.key) != PLACE:
        return table.key
    return next((each.columns for each in table.indexes if table.requires(each.columns)), [])


def _definition(table: Relation, name: str) -> str:
    """Its index is not unique, so that a key that is used again can be archived again."""
    columns = ", ".join(f"{quoted(each.name)} {each.declared}" for each in table.columns.values())
    lookup = ", ".join(catalog.columns_sql(_lookup(table)))
    index = f" CREATE INDEX ON {name} ({lookup});" if lookup else ""
    return f"CREATE TABLE {name} ({columns});{index}"


def _is_same_database(one: Connection, other: Connection) -> bool:
    """Two names may stand for one database, and only there do their locks meet."""
    if one is other:
        return True
    taking, number = "SELECT pg_try_advisory_xact_lock(%s::bigint)", randbits(63)
    one.execute(taking, [number])
    return other.execute(taking, [number]).fetchone() == (False,)
