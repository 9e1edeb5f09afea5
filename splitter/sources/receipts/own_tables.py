"""The tables that Loadsplitter keeps on a source, and the care that creating one takes.

Their columns never change: a DBA may have made them by hand, on the source and its subscribers.
"""

from collections.abc import Mapping

from psycopg import errors, sql

from console.kit.refusal import Refusal
from splitter.sources.connections import Connection

# Not plain "loadsplitter": a login of that name would get it first on its search path.
SCHEMA = "loadsplitter_runs"
MARKER, RECEIPT = f"{SCHEMA}.marker", f"{SCHEMA}.receipt"
COLUMNS = {
    MARKER: "run uuid PRIMARY KEY, staging uuid NOT NULL, epoch integer, successor uuid, "
    "created_at timestamptz NOT NULL DEFAULT now()",
    RECEIPT: "run uuid, position bigint, round integer, result text NOT NULL DEFAULT '{}', "
    "PRIMARY KEY (run, position, round)",
}
CREATE_SCHEMA = f"CREATE SCHEMA IF NOT EXISTS {SCHEMA};"
GRANT = (
    f"GRANT {{rights}} ON SCHEMA {SCHEMA} TO {{login}}; "
    f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {SCHEMA} TO {{login}};"
)
PUBLICATIONS = """
    SELECT DISTINCT quote_ident(pubname) FROM pg_publication_tables
    WHERE format('%%I.%%I', schemaname, tablename) = ANY(%s) ORDER BY 1
"""


class WouldBePublished(Refusal):
    """A subscriber that lacks a published table stops, and receives nothing more."""


def prepare(connection: Connection, source: str) -> None:
    """Makes sure, in the caller's transaction, that the tables exist and may be written."""
    ((login,),) = connection.execute("SELECT current_user")
    try:
        # IF NOT EXISTS is not safe against a second creator, and needs the right to create.
        connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [SCHEMA])
        missing = {name: columns for name, columns in COLUMNS.items() if _lacks(connection, name)}
        if missing:
            _create(connection, source, missing, login)
        for table in COLUMNS:
            connection.execute(
                f"""INSERT INTO {table} SELECT * FROM {table} WHERE false;
                    UPDATE {table} SET run = run WHERE false"""
            )
    except errors.InsufficientPrivilege as error:
        raise Refusal(
            f"To change each row once, a run keeps receipts on {source}, but: "
            f"{error.diag.message_primary}. If the statement can do no harm twice, set "
            f"safe_to_repeat. Otherwise have the database's owner run: {CREATE_SCHEMA} "
            f"{_grant('USAGE, CREATE', login)}"
        ) from error


def _lacks(connection: Connection, table: str) -> bool:
    return connection.execute("SELECT to_regclass(%s)", [table]).fetchone() == (None,)


def _create(connection: Connection, source: str, tables: Mapping[str, str], login: str) -> None:
    """Refuses if a publication takes them in. The caller's rollback then hides that they were."""
    definitions = " ".join(
        f"CREATE TABLE IF NOT EXISTS {name} ({columns});" for name, columns in tables.items()
    )
    # Asked first too, so that a login without the right to create is told all of it at once.
    found = connection.execute("SELECT quote_ident(pubname) FROM pg_publication WHERE puballtables")
    if not found.rowcount:
        if connection.execute("SELECT to_regnamespace(%s)", [SCHEMA]).fetchone() == (None,):
            connection.execute(CREATE_SCHEMA)
        connection.execute(definitions)
        found = connection.execute(PUBLICATIONS, [list(tables)])
    if publications := [name for (name,) in found]:
        raise WouldBePublished(
            f"A run keeps receipts in tables of its own on {source}. The publication "
            f"{', '.join(publications)} would take them in, and a subscriber that lacks them would "
            "stop. So nothing was created. Have them made, then retry.\n"
            f"First on each subscriber: {CREATE_SCHEMA} {definitions}\n"
            f"Then on {source}: {CREATE_SCHEMA} {definitions} {_grant('USAGE', login)}"
        )


def _grant(rights: str, login: str) -> str:
    return GRANT.format(rights=rights, login=sql.Identifier(login).as_string())
