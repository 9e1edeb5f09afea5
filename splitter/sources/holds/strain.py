"""Holds a run while its source is under more strain than the job allows."""

from psycopg import sql

from splitter.engine.component import Hold
from splitter.sources.holds import replicas
from splitter.sources.session import Session

VISIBILITY = """
    SELECT pg_has_role('pg_read_all_stats', 'usage'), EXISTS (SELECT FROM pg_stat_replication),
           current_user
"""
# The run's own are left out in any database, because its two sources may share a server.
ACTIVE = """
    SELECT count(*) FROM pg_stat_activity
    WHERE state = 'active' AND backend_type = 'client backend' AND pid <> pg_backend_pid()
      AND pid NOT IN (
          SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
            AND classid = %(run_high)s::oid AND objid = %(run_low)s::oid)
"""


def check(session: Session) -> None:
    run, connection, source = session.run, session.connection, session.source
    most_lag, most_active = (
        session.settings.max_replica_lag,
        session.settings.max_active_connections,
    )
    if not (most_lag or most_active):
        return
    ((sees_all, has_replicas, login),) = connection.execute(VISIBILITY)
    if not sees_all and (most_active or has_replicas):
        run.note(
            f"The login of {source} cannot see replica lag or other logins' connections, so the "
            "run does not hold for them. To let it: GRANT pg_read_all_stats TO "
            f"{sql.Identifier(login).as_string()};"
        )
    if most_lag:
        replicas.hold_if_behind(session, most_lag)
    if most_active:
        ((active,),) = connection.execute(ACTIVE, session.lock_keys)
        if active > most_active:
            raise Hold(f"{source} has {active:,} active connections. The limit is {most_active:,}.")
