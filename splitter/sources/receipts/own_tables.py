"""The tables that Loadsplitter keeps on a source, and the care that creating one takes.

Their columns never change: a DBA may have made them by hand, on the source and its subscribers.
"""

from collections.abc import Collection, Mapping

from psycopg import errors, sql

from console.kit.refusal import Refusal
from splitter.sources.connections import Connection

# Not plain "loadsplitter": a login of that name would get it first on its search path.
SCHEMA = "loadsplitter_runs"
MARKER, RECEIPT = f"{SCHEMA}.marker", f"{SCHEMA}.receipt"
KEPT, JOURNAL = f"{SCHEMA}.kept", f"{SCHEMA}.journal"
DEFINITIONS = {
    MARKER: f"CREATE TABLE IF NOT EXISTS {MARKER} (run uuid PRIMARY KEY, staging uuid NOT NULL, "
    "epoch integer, successor uuid, created_at timestamptz NOT NULL DEFAULT now());",
    RECEIPT: f"CREATE TABLE IF NOT EXISTS {RECEIPT} (run uuid, position bigint, round integer, "
    "result text NOT NULL DEFAULT '{}', PRIMARY KEY (run, position, round));",
    # Not compressed, because that took as long as the update whose old values they are.
    KEPT: f"CREATE TABLE IF NOT EXISTS {KEPT} (run uuid, batch text, part integer, "
    "days integer NOT NULL, table_name text NOT NULL, columns text[] NOT NULL, "
    "keys text[] NOT NULL, "
    "rows text[] NOT NULL, restored text[] NOT NULL DEFAULT '{}', "
    "kept_at timestamptz NOT NULL DEFAULT clock_timestamp(), PRIMARY KEY (run, batch, part)); "
    f"ALTER TABLE {KEPT} ALTER keys SET STORAGE EXTERNAL, ALTER rows SET STORAGE EXTERNAL;",
    JOURNAL: f"CREATE TABLE IF NOT EXISTS {JOURNAL} (run uuid, round integer, position bigint, "
    "entry uuid DEFAULT gen_random_uuid(), table_name text NOT NULL, columns text[] NOT NULL, "
    "lookup text[] NOT NULL, was_added boolean NOT NULL, rows text[] NOT NULL, "
    "written_at timestamptz NOT NULL DEFAULT clock_timestamp(), "
    "PRIMARY KEY (run, round, position, entry));",
}
RECEIPTS = (MARKER, RECEIPT)
CREATE_SCHEMA = f"CREATE SCHEMA IF NOT EXISTS {SCHEMA};"
GRANT = (
    f"GRANT {{rights}} ON SCHEMA {SCHEMA} TO {{login}}; "
    f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {SCHEMA} TO {{login}};"
)
PUBLICATIONS = """
    SELECT DISTINCT quote_ident(pubname) FROM pg_publication_tables
    WHERE format('%%I.%%I', schemaname, tablename) IN (
        SELECT (pg_identify_object('pg_class'::regclass, unnest(%s::regclass[]), 0)).identity)
    ORDER BY 1
"""


class WouldBePublished(Refusal):
    """A subscriber that lacks a published table stops, and receives nothing more."""


def prepare(
    connection: Connection, source: str, tables: Collection[str], other_way: str = ""
) -> None:
    """Makes sure, in the caller's transaction, that the tables exist and may be written.

    `other_way` is a sentence that says how the job can do without them.
    """
    ((login,),) = connection.execute("SELECT current_user")
    try:
        wait_for_other_creators(connection)
        if missing := {name: DEFINITIONS[name] for name in tables if lacks(connection, name)}:
            create(connection, source, SCHEMA, missing, _grant("USAGE", login))
        for table in tables:
            connection.execute(
                f"""INSERT INTO {table} SELECT * FROM {table} WHERE false;
                    UPDATE {table} SET run = run WHERE false"""
            )
    except errors.InsufficientPrivilege as error:
        raise Refusal(
            f"To change each row once, a run keeps receipts on {source}, but: "
            f"{error.diag.message_primary}. {other_way}Have the database's owner run: "
            f"{CREATE_SCHEMA} {_grant('USAGE, CREATE', login)}"
        ) from error


def wait_for_other_creators(connection: Connection) -> None:
    """IF NOT EXISTS is not safe against a second creator, and needs the right to create."""
    connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [SCHEMA])


def lacks(connection: Connection, table: str) -> bool:
    return connection.execute("SELECT to_regclass(%s)", [table]).fetchone() == (None,)


def create(
    connection: Connection, source: str, schema: str, tables: Mapping[str, str], grant: str = ""
) -> None:
    """Creates tables from their definitions, and refuses if a publication takes them in.

    The caller's rollback then hides that they were there. The names are quoted as SQL needs them.
    """
    create_schema, definitions = f"CREATE SCHEMA IF NOT EXISTS {schema};", " ".join(tables.values())
    # Asked first too, so that a login without the right to create is told all of it at once.
    found = connection.execute("SELECT quote_ident(pubname) FROM pg_publication WHERE puballtables")
    if not found.rowcount:
        if connection.execute("SELECT to_regnamespace(%s)", [schema]).fetchone() == (None,):
            connection.execute(create_schema)
        connection.execute(definitions)
        found = connection.execute(PUBLICATIONS, [list(tables)])
    if publications := [name for (name,) in found]:
        raise WouldBePublished(
            f"The run needs tables in the schema {schema} on {source}. The publication "
            f"{', '.join(publications)} would take them in, and a subscriber that lacks them would "
            "stop. So nothing was created. Have them made, then retry.\n"
            f"First on each subscriber: {create_schema} {definitions}\n"
            f"Then on {source}: {create_schema} {definitions} {grant}".strip()
        )


def _grant(rights: str, login: str) -> str:
    return GRANT.format(rights=rights, login=sql.Identifier(login).as_string())
