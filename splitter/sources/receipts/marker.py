"""A run's row on its source. Every chunk share-locks it, so closing it shuts them all out.

It is open for one epoch of the run and one staging of its selection.
"""

from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

from psycopg import errors

from console.kit.refusal import Refusal
from splitter.engine.models import Run, Step
from splitter.sources.frozen import SourceStep
from splitter.sources.receipts import lost_runs
from splitter.sources.receipts.lost_runs import RESTORED, count_receipts
from splitter.sources.receipts.own_tables import MARKER, RECEIPT
from splitter.sources.session import Session


def create(session: Session) -> str:
    """Returns the id of this staging. Receipts name chunks, and so fit one staging only."""
    run, staging = session.run, str(uuid4())
    session.connection.execute(
        f"""INSERT INTO {MARKER} (run, staging, epoch) VALUES (%s, %s, %s) ON CONFLICT (run)
            DO UPDATE SET staging = excluded.staging, epoch = excluded.epoch""",
        [run.uuid, staging, run.epoch],
    )
    if count_receipts(session.connection, run.uuid):
        raise Refusal(
            "The source shows that this run has already changed rows, but its keys are no "
            f"longer known here, and selecting them anew would change rows twice. {RESTORED}"
        )
    lost_runs.write_label(session)
    return staging


def enter(session: Session, step: Step) -> bool:
    """Holds the marker for the caller's transaction. False if it is closed."""
    row = None
    with suppress(errors.UndefinedTable):
        row = session.connection.execute(
            f"SELECT staging::text, epoch, successor FROM {MARKER} WHERE run = %s FOR SHARE",
            [step.run.uuid],
        ).fetchone()
    if row is None:
        raise gone(session)
    staging, epoch, successor = row
    if staging != SourceStep.model_validate(step.context).staging or successor:
        raise Refusal(f"The source shows that another run has taken this one's place. {RESTORED}")
    return bool(epoch == step.run.epoch)


def gone(session: Session) -> Refusal:
    return Refusal(
        f"This run's marker is gone from {MARKER} on {session.source}, so nothing says which rows "
        "it has changed. It does not go on. Does the source's URL now name another database or an "
        "older copy, or was the run purged?"
    )


def reopen(session: Session) -> None:
    run = session.run
    with session.transaction():
        lost_runs.ask_if_any(session)
        session.connection.execute(
            f"UPDATE {MARKER} SET epoch = %s WHERE run = %s AND epoch IS DISTINCT FROM %s",
            [run.epoch, run.uuid, run.epoch],
        )
        lost_runs.write_label(session)
        # Under the marker's lock: a halt is either seen here, or closes the marker afterwards.
        session.prove()


def close(session: Session) -> bool:
    """Waits for the chunks in progress. False if the marker is gone."""
    closed = 0
    with suppress(errors.UndefinedTable), session.transaction():
        closing = f"UPDATE {MARKER} SET epoch = NULL WHERE run = %s"
        closed = session.connection.execute(closing, [session.run.uuid]).rowcount
    return bool(closed)


def wait_for_chunks(session: Session, patience: timedelta) -> None:
    gave_up = (errors.UndefinedTable, errors.LockNotAvailable, errors.QueryCanceled)
    with suppress(*gave_up), session.transaction(patience.total_seconds() * 2):
        session.connection.execute(f"SET LOCAL lock_timeout = '{patience.total_seconds():g}s'")
        lock(session, session.run)


def lock(session: Session, run: Run) -> bool:
    """Keeps the run's chunks out for the caller's transaction. False if the marker is gone."""
    locking = f"SELECT FROM {MARKER} WHERE run = %s FOR UPDATE"
    return bool(session.connection.execute(locking, [run.uuid]).rowcount)


def hand_over(session: Session, earlier: Run) -> bool:
    """Names the session's run as the successor of an earlier one. False if that marker is gone."""
    found = session.connection.execute(
        f"SELECT successor FROM {MARKER} WHERE run = %s FOR UPDATE", [earlier.uuid]
    ).fetchone()
    if found is None:
        return False
    if found[0] not in (None, *(each.uuid for each in session.run.lineage())):
        raise more_was_done(earlier)
    session.connection.execute(
        f"UPDATE {MARKER} SET successor = %s WHERE run = %s", [session.run.uuid, earlier.uuid]
    )
    return True


def more_was_done(earlier: Run) -> Refusal:
    return Refusal(
        f"The source shows that more of run {earlier.pk} was done than is known here, so taking it "
        f"over would change rows twice. {RESTORED}"
    )


def remove(session: Session) -> None:
    absent = suppress(errors.UndefinedTable, errors.InsufficientPrivilege)
    with absent, session.transaction():
        for table in (MARKER, RECEIPT):
            session.connection.execute(f"DELETE FROM {table} WHERE run = %s", [session.run.uuid])
