"""Measures what a run costs its source: the WAL, the tables' growth, and updates made in place."""

from collections.abc import Callable
from dataclasses import replace

from psycopg import errors

from console.kit import sql
from splitter.engine.component import Result
from splitter.engine.models.run import MEASURE
from splitter.sources.connections import Connection
from splitter.sources.session import Session

LOOK = """
    SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint,
           coalesce(sum(pg_total_relation_size(oid)), 0)::bigint
    FROM unnest(%s::oid[]) AS oid HAVING NOT pg_is_in_recovery()
"""
# What the source wrote while the run was paused, or waited for its window, is left out.
RECORD = """
    INSERT INTO sources_footprint AS last
        (run_id, epoch, looked_at, position, wal_bytes, bytes_before, bytes_now)
    VALUES (%(run)s, %(epoch)s, clock_timestamp(), %(at)s, 0, %(size)s, %(size)s)
    ON CONFLICT (run_id) DO UPDATE
    SET epoch = excluded.epoch, looked_at = excluded.looked_at, position = excluded.position,
        bytes_now = excluded.bytes_now,
        wal_bytes = last.wal_bytes + CASE
            WHEN last.epoch = excluded.epoch AND last.looked_at > now() - interval '5 min'
            THEN excluded.position - last.position ELSE 0 END
    WHERE (last.epoch, last.position) < (excluded.epoch, excluded.position)
"""
# They may still include this connection's earlier transactions.
UPDATES = """
    SELECT sum(pg_stat_get_xact_tuples_updated(oid))::bigint,
           sum(pg_stat_get_xact_tuples_hot_updated(oid))::bigint
    FROM unnest(%s::oid[]) AS oid
"""


def look(session: Session, tables: list[int]) -> None:
    """Adds what has happened since the last look, unless the run has been at rest in between."""
    try:
        with session.transaction(mode="READ ONLY"):
            # A table that is being altered must not hold the run up for the sake of a figure.
            session.connection.execute("SET LOCAL lock_timeout = '10ms'")
            found = session.connection.execute(LOOK, [tables]).fetchone()
    except errors.LockNotAvailable:
        return
    if found:
        position, size = found
        sql.execute(
            RECORD,
            {"run": session.run.pk, "epoch": session.run.epoch, "at": position, "size": size},
        )


def counting_updates(
    connection: Connection, tables: list[int], work: Callable[[], Result]
) -> Result:
    """Does the work in the caller's transaction, and adds to its result how it updated."""
    if not tables:
        return work()
    ((updated_before, in_place_before),) = connection.execute(UPDATES, [tables])
    result = work()
    ((updated, in_place),) = connection.execute(UPDATES, [tables])
    measures = {
        MEASURE + "updated": updated - updated_before,
        MEASURE + "in_place": in_place - in_place_before,
    }
    return replace(result, counters={**result.counters, **measures})
