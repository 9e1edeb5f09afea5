"""Holds a run while its source is under more strain than the job allows."""

from psycopg import sql

from splitter.engine.component import Hold
from splitter.engine.models import Run
from splitter.statement.sources import Connection

# A replica that has caught up goes on reporting its last lag for a while.
STRAIN = """
    SELECT (SELECT extract(epoch FROM max(replay_lag)) FROM pg_stat_replication
            WHERE replay_lsn < sent_lsn),
           (SELECT count(*) FROM pg_stat_activity
            WHERE state = 'active' AND backend_type = 'client backend'
              AND NOT starts_with(application_name, %s)),
           EXISTS (SELECT FROM pg_stat_replication),
           pg_has_role('pg_read_all_stats', 'usage')
"""


def check(connection: Connection, run: Run, own_tag: str) -> None:
    most_lag, most_active = run.frozen["max_replica_lag"], run.frozen["max_active_connections"]
    if not (most_lag or most_active):
        return
    ((lag, active, has_replicas, sees_all),) = connection.execute(STRAIN, [own_tag])
    source = run.frozen["source"]
    if not sees_all and (most_active or has_replicas):
        login = sql.Identifier(connection.info.user).as_string()
        run.note(
            f"The login of {source} cannot see replica lag or other logins' connections, so the "
            f"run does not hold for them. To let it: GRANT pg_read_all_stats TO {login};"
        )
    if most_lag and lag and lag > most_lag:
        raise Hold(f"a replica of {source} is {lag:,.1f} s behind. The limit is {most_lag:g} s.")
    if most_active and active > most_active:
        raise Hold(f"{source} has {active:,} active connections. The limit is {most_active:,}.")
