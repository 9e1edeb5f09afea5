"""A run's row on its source. Every chunk share-locks it, so closing it shuts them all out.

It is open for one epoch of the run and one staging of its selection.
"""

from contextlib import suppress
from uuid import uuid4

from psycopg import errors, sql

from console.kit.refusal import Refusal
from splitter.engine.models import Chunk, Run, Step
from splitter.statement import session
from splitter.statement.sources import Connection

# Not plain "loadsplitter": a login of that name would get it first on its search path.
SCHEMA = "loadsplitter_runs"
MARKER, RECEIPT = f"{SCHEMA}.marker", f"{SCHEMA}.receipt"
TABLES = f"""
    CREATE TABLE IF NOT EXISTS {MARKER} (
        run uuid PRIMARY KEY, staging uuid NOT NULL, epoch integer, successor uuid,
        created_at timestamptz NOT NULL DEFAULT now());
    CREATE TABLE IF NOT EXISTS {RECEIPT} (
        run uuid, position bigint, round integer, result text NOT NULL DEFAULT '{{}}',
        PRIMARY KEY (run, position, round))
"""
GRANT = (
    f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}; GRANT USAGE, CREATE ON SCHEMA {SCHEMA} TO {{login}}; "
    f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {SCHEMA} TO {{login}};"
)
RESTORED = "Was the console's database restored from a backup?"


def prepare(connection: Connection, source: str) -> None:
    """Makes sure, in the caller's transaction, that the tables exist and may be written."""
    try:
        # IF NOT EXISTS is not safe against a second creator, and needs the right to create.
        connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [SCHEMA])
        ((schema, *tables),) = connection.execute(
            "SELECT to_regnamespace(%s), to_regclass(%s), to_regclass(%s)",
            [SCHEMA, MARKER, RECEIPT],
        )
        if not schema:
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
        if not all(tables):
            connection.execute(TABLES)
        for table in (MARKER, RECEIPT):
            connection.execute(
                f"""INSERT INTO {table} SELECT * FROM {table} WHERE false;
                    UPDATE {table} SET run = run WHERE false"""
            )
    except errors.InsufficientPrivilege as error:
        grant = GRANT.format(login=sql.Identifier(connection.info.user).as_string())
        raise Refusal(
            f"To change each row once, a run keeps receipts on {source}, but: "
            f"{error.diag.message_primary}. If the statement can do no harm twice, set "
            f"safe_to_repeat. Otherwise have the database's owner run: {grant}"
        ) from error


def create(connection: Connection, run: Run) -> str:
    """Returns the id of this staging. Receipts name chunks, and so fit one staging only."""
    staging = str(uuid4())
    with session.bounded(connection, run):
        prepare(connection, run.frozen["source"])
        connection.execute(
            f"""INSERT INTO {MARKER} (run, staging, epoch) VALUES (%s, %s, %s) ON CONFLICT (run)
                DO UPDATE SET staging = excluded.staging, epoch = excluded.epoch""",
            [run.uuid, staging, run.epoch],
        )
        if _receipts(connection, run):
            raise Refusal(
                "The source shows that this run has already changed rows, but its keys are no "
                f"longer known here, and selecting them anew would change rows twice. {RESTORED}"
            )
        _succeed(connection, run)
        session.prove()
    return staging


def enter(connection: Connection, step: Step) -> bool:
    """Holds the marker for the caller's transaction. False if it is closed."""
    row = None
    with suppress(errors.UndefinedTable):
        row = connection.execute(
            f"SELECT staging::text, epoch, successor FROM {MARKER} WHERE run = %s FOR SHARE",
            [step.run.uuid],
        ).fetchone()
    if row is None:
        raise Refusal(
            f"This run's marker is gone from {MARKER} on {step.run.frozen['source']}, so nothing "
            "says which rows it has changed. It does not go on. Does the source's URL now name "
            "another database, or was the run purged?"
        )
    staging, epoch, successor = row
    if staging != step.context["staging"] or successor:
        raise Refusal(f"The source shows that another run has taken this one's place. {RESTORED}")
    return bool(epoch == step.run.epoch)


def reopen(connection: Connection, run: Run) -> None:
    with session.bounded(connection, run):
        connection.execute(
            f"UPDATE {MARKER} SET epoch = %s WHERE run = %s AND epoch IS DISTINCT FROM %s",
            [run.epoch, run.uuid, run.epoch],
        )
        # Under the marker's lock: a halt is either seen here, or closes the marker afterwards.
        session.prove()


def close(connection: Connection, run: Run) -> bool:
    """Waits for the chunks in progress. False if the marker is gone."""
    closed = 0
    with suppress(errors.UndefinedTable), session.bounded(connection, run):
        closing = f"UPDATE {MARKER} SET epoch = NULL WHERE run = %s"
        closed = connection.execute(closing, [run.uuid]).rowcount
    return bool(closed)


def remove(connection: Connection, run: Run) -> None:
    absent = suppress(errors.UndefinedTable, errors.InsufficientPrivilege)
    with absent, session.bounded(connection, run):
        for table in (MARKER, RECEIPT):
            connection.execute(f"DELETE FROM {table} WHERE run = %s", [run.uuid])


def _succeed(connection: Connection, run: Run) -> None:
    """A run may take over what others left undone only if the source agrees on what that is."""
    lineage = [run]
    while earlier := lineage[-1].takes_over:
        lineage.append(earlier)
    for earlier in lineage[1:]:
        foreign = connection.execute(
            f"SELECT FROM {MARKER} WHERE run = %s AND successor <> ALL(%s)",
            [earlier.uuid, [each.uuid for each in lineage]],
        )
        marked = Chunk.objects.filter(step__run=earlier).exclude(finished_at=None).count()
        if foreign.rowcount or _receipts(connection, earlier) > marked:
            raise Refusal(
                f"The source shows that more of run {earlier.pk} was done than is known here, so "
                f"taking it over would change rows twice. {RESTORED}"
            )
        connection.execute(
            f"UPDATE {MARKER} SET successor = %s WHERE run = %s", [run.uuid, earlier.uuid]
        )


def _receipts(connection: Connection, run: Run) -> int:
    ((count,),) = connection.execute(f"SELECT count(*) FROM {RECEIPT} WHERE run = %s", [run.uuid])
    return int(count)
